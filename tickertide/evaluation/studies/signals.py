"""`evaluate signals`, and the terms and the report that it shares with `evaluate direction`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np

from tickertide.errors import InputError
from tickertide.evaluation import plots
from tickertide.evaluation.forecasts import Scored, read_signals
from tickertide.evaluation.outcomes import read_outcomes
from tickertide.evaluation.report import Report
from tickertide.evaluation.studies import direction_tables as tables
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.streams.files.history import History

SLOT, PRICES_ALONE = "SLOT", "ALSTM, prices alone"


@dataclass(frozen=True)
class Terms:
    """The test period, in days predicted, and the cost of a trade as a share of its value."""

    first: date | None = None
    last: date | None = None
    cost: float = 0.0005

    def span(self, first: int, last: int) -> tuple[int, int]:
        """The test period's part of the days from `first` through `last`."""
        start = max(first, to_day(self.first or date.min))
        end = min(last, to_day(self.last or date.max))
        if start > end:
            raise InputError(
                f"the days that can be scored run from {to_date(first)} to {to_date(last)}, "
                "and none is between --test-from and --test-until"
            )
        return start, end


def evaluate_signals(path: Path, history: History, terms: Terms) -> Report:
    forecasts, in_sample = read_signals(path)
    scored = Scored.against(forecasts, read_outcomes(history, calendar().before(forecasts.days[0])))
    if not len(scored.days):
        raise InputError(
            f"no signal has a bar on its day and on the next: they predict {to_date(forecasts.days[0])} to "
            f"{to_date(forecasts.days[-1])} for {', '.join(np.unique(forecasts.symbols)[:5])}"
        )
    test = {"Signals": scored.between(*terms.span(scored.days[0], scored.days[-1]))}
    summary = [
        f"Scores {len(scored.days):,} close signals. Left out: {in_sample:,} of days that the model was trained on, "
        f"and {len(forecasts.days) - len(scored.days):,} that lack a bar on their day or the next."
    ]
    return direction_report(f"Signals in {path.name}", summary, test, [], {"Signals": scored}, "", terms.cost)


def direction_report(
    title: str,
    summary: list[str],
    test: tables.Methods,
    seeds: list[Scored],
    walked: tables.Methods,
    how: str,
    cost: float,
) -> Report:
    first = next(iter(walked.values()))
    drawn: list[Callable[[], plots.Plot]] = []
    if not np.isnan(first.forecasts.p_up).all():
        drawn.append(partial(plots.calibration, first))
    if len(first.trading.days):
        drawn.append(partial(plots.cumulative_return, walked, cost))
    made = [
        tables.paper_table(test, seeds, PRICES_ALONE if PRICES_ALONE in test else None),
        tables.all_days_table(test),
        tables.trading_table(test, cost),
        tables.quarters_table(walked, cost, how),
    ]
    return Report(title, summary, made, drawn)
