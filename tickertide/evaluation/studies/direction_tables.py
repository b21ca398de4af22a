"""The tables on direction. Each compares methods, by name, on the same stock-days."""

from collections.abc import Mapping

import numpy as np

from tickertide.evaluation.forecasts import SIDE, Scored
from tickertide.evaluation.intervals import estimate, mean
from tickertide.evaluation.outcomes import FALL, RISE
from tickertide.evaluation.tables import Table, period
from tickertide.operators.trading_days import to_date

Methods = Mapping[str, Scored]
_INTERVALS = "In brackets, 95% intervals from resampling days."
_TRADING_DAYS_A_YEAR = 252


def paper_table(methods: Methods, seeds: list[Scored], baseline: str | None) -> Table:
    """`seeds` are the first method's, each on its own."""
    large = {name: scored.large() for name, scored in methods.items()}
    rows = []
    for name, scored in large.items():
        rows.append([name, scored.accuracy().written(".2f", 100), scored.mcc().written(".4f")])
        if baseline:
            gain = mean(scored.days, scored.right() - large[baseline].right())
            rows[-1].append("" if name == baseline else gain.written(".2f", 100))
    if seeds:
        figures = np.array([(100 * one.large().accuracy().value, one.large().mcc().value) for one in seeds])
        (accuracy, mcc), (accuracy_spread, mcc_spread) = figures.mean(0), figures.std(0)
        row = [f"{accuracy:.2f} (sd {accuracy_spread:.2f})", f"{mcc:z.4f} (sd {mcc_spread:.4f})"]
        rows.insert(1, [f"Mean of its {len(seeds)} seeds", *row, *[""] * bool(baseline)])
    return Table(
        "By the paper's protocol",
        f"Only rises of {RISE:.2%} and falls of {-FALL:.2%} or more: {_scope(large)} {_INTERVALS} "
        "An MCC of exactly 0 means one answer throughout.",
        ["Method", "ACC, %", "MCC", *["ACC gain on prices alone"] * bool(baseline)],
        rows,
    )


def all_days_table(methods: Methods) -> Table:
    return Table(
        "All days, small moves included",
        f"{_scope(methods)} A constant p_up of 0.5 has a Brier score of 0.25, and lower is better.",
        ["Method", "ACC, %", "Brier", "Rank IC"],
        [[name, *_forecasting(scored)] for name, scored in methods.items()],
    )


def _sharpe(total: np.ndarray, squares: np.ndarray, days: np.ndarray) -> np.ndarray:
    spread = np.sqrt(squares * days - total**2)
    return np.where(spread > 1e-9, total / spread * _TRADING_DAYS_A_YEAR**0.5, np.nan)


def trading_table(methods: Methods, cost: float) -> Table:
    rows = []
    for name, scored in methods.items():
        if len((trading := scored.trading).days):
            net = trading.net(cost)
            sharpe = estimate(trading.days, [net, net**2, np.ones(len(net))], _sharpe).written(".1f")
            gross = mean(trading.days, trading.gross).written(".1f", 1e4)
            rows.append([name, gross, f"{trading.traded.mean() / 4:.0%}", _net(scored, cost), sharpe])
    return Table(
        "Long-short return",
        f"Long the {SIDE:.0%} of stocks with the highest scores and short the lowest, from the open after the "
        f"signal to the next open, in basis points of one side a day. Each trade costs {cost * 1e4:g} bp; "
        "borrowing is free. Turnover is the share of the book replaced a day. A day needs 5 stocks to trade.",
        ["Method", "Gross", "Turnover", "Net", "Net Sharpe"],
        rows,
    )


def quarters_table(methods: Methods, cost: float, note: str) -> Table:
    days = np.unique(next(iter(methods.values())).days)
    spans = {name: (its[0], its[-1]) for name, its in quarters(days).items()}
    if len(spans) > 1:
        spans["All"] = (days[0], days[-1])
    rows = [
        [quarter, f"{len(np.unique(part.days))}", name, *_forecasting(part), _net(part, cost)]
        for quarter, span in spans.items()
        for name, scored in methods.items()
        if len((part := scored.between(*span)).days)
    ]
    return Table(
        "By quarter",
        f"All moves, {period(days[0], days[-1])}. {note}",
        ["Quarter", "Days", "Method", "ACC, %", "Brier", "Rank IC", "Long-short net, bp"],
        rows,
    )


def quarters(days: np.ndarray) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for day in np.unique(days).tolist():
        when = to_date(day)
        found.setdefault(f"{when.year} Q{(when.month + 2) // 3}", []).append(day)
    return found


def _forecasting(scored: Scored) -> list[str]:
    return [
        scored.accuracy().written(".1f", 100),
        scored.brier().written(".4f"),
        scored.rank_ic().written(".3f"),
    ]


def _net(scored: Scored, cost: float) -> str:
    return mean(scored.trading.days, scored.trading.net(cost)).written(".1f", 1e4)


def _scope(methods: Methods) -> str:
    days = next(iter(methods.values())).days
    if not len(days):
        return "no stock-days."
    return f"{len(days):,} stock-days on {len(np.unique(days)):,} days, {period(days[0], days[-1])}."
