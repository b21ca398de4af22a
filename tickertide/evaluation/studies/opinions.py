"""`evaluate opinions`: what following the picked posts would have made (the DPP-VAE paper's equations 6 and 7)."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tickertide.errors import InputError
from tickertide.evaluation.intervals import Estimate, estimate, mean
from tickertide.evaluation.outcomes import Outcomes, read_outcomes
from tickertide.evaluation.tables import Table, period
from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.crowd.repeat_weights import count_copies
from tickertide.operators.market.direction.candles import CLOSE, HIGH, LOW, OPEN
from tickertide.operators.market.opinions import pool as opinions
from tickertide.operators.market.opinions.dpp import select
from tickertide.operators.market.sample import Sample
from tickertide.operators.trading_days import calendar
from tickertide.settings import EngineSettings
from tickertide.streams.engine import ONE_PARTITION_EACH, Numbering
from tickertide.streams.files.history import History
from tickertide.streams.progress import Progress

HORIZONS = (5, 20)
TOP = 0.1
OURS, RANDOM = "DPP-VAE", "Random"
_MOST_A_DAY = 4000  # candidates; past this, a uniform sample
_CANDIDATE = np.dtype([("stock", np.int64), ("post", opinions.POOLED)])


@dataclass
class _Day:
    """Every candidate, and the engine's pool of them."""

    candidates: Sample = field(
        default_factory=lambda: Sample(_MOST_A_DAY, _MOST_A_DAY, np.zeros(0, _CANDIDATE))
    )
    pool: Sample = field(default_factory=opinions.empty_pool)


class _Picks(NamedTuple):
    """One row a pick. `coverage` is its day's, on the day's first pick, and NaN on the others."""

    days: np.ndarray
    stocks: np.ndarray
    bullish: np.ndarray
    copied: np.ndarray
    nearest: np.ndarray
    coverage: np.ndarray


def evaluate_opinions(
    history: History, models: Models, settings: EngineSettings, seed: int, progress: Progress
) -> list[Table]:
    if history.first_post_day is None:
        raise InputError("there are no posts to pick from: give --tweets or --news")
    outcomes = read_outcomes(history, history.first_post_day)
    symbols = sorted(outcomes.stocks.keys() & (settings.symbols or outcomes.stocks))
    annotator = Annotator.of(models, replace(settings, symbols=frozenset(symbols)), ONE_PARTITION_EACH)
    random, parts, offered = np.random.default_rng(seed), defaultdict(list), 0
    for number, day in _days(history, annotator, symbols, progress):
        everyone = day.candidates.rows[day.candidates.kept()[1]]
        offered += len(everyone)
        for method, picked in _selections(everyone, day.pool, random):
            parts[method].append(_described(number, picked, everyone["post"]["vector"]))
    if not offered:
        raise InputError(
            f"no post takes a side on a stock that has bars ({', '.join(symbols[:5]) or 'none'})"
        )
    picks = {method: _Picks(*map(np.concatenate, zip(*its, strict=True))) for method, its in parts.items()}
    days = picks[RANDOM].days
    scope = f"Picked at each close from {offered:,} opinions, {period(days[0], days[-1])}."
    return [*(_profits(picks, outcomes, np.array(symbols), one, scope) for one in HORIZONS), _variety(picks)]


def excursions(prices: np.ndarray, bullish: np.ndarray) -> np.ndarray:
    """MPP, ML and the realised return [3, N] from `prices` [N, days, 4], entered at the first open.

    NaN unless the first and the last day have a bar.
    """
    entry = np.where(np.isnan(prices[:, -1, CLOSE]), np.nan, prices[:, 0, OPEN])
    highest, lowest = np.fmax.reduce(prices[..., HIGH], 1), np.fmin.reduce(prices[..., LOW], 1)
    long = np.stack([highest, lowest, prices[:, -1, CLOSE]]) / entry - 1
    return np.where(bullish, long, -long[[1, 0, 2]])


def _days(
    history: History, annotator: Annotator, symbols: list[str], progress: Progress
) -> Iterator[tuple[int, _Day]]:
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    numbering, done = Numbering(), 0
    days: defaultdict[int, _Day] = defaultdict(_Day)
    for chunk in history.chunks(2048):
        batch = annotator(
            list(numbering((one.source, one.value) for one in chunk if one.source != "bars"))
        ).batch
        mentions = batch.mentions[batch.candidates["mention"]]
        rows = np.empty(len(mentions), _CANDIDATE)
        rows["stock"] = [numbers[batch.symbols[at]] for at in batch.candidates["mention"].tolist()]
        rows["post"] = opinions.pooled(batch.candidates, mentions["voice"])
        their_days = batch.rows["day"][mentions["row"]]
        for number in np.unique(their_days).tolist():
            mine, ranks = rows[their_days == number], mentions["rank"][their_days == number]
            days[number].candidates.add(np.zeros(len(mine), np.int64), ranks, mine)
            opinions.offer(days[number].pool, mine["stock"], ranks, mine["post"], ())
        yield from [(number, days.pop(number)) for number in sorted(days) if number < chunk[-1].day]
        progress("Picking opinions", done := done + len(chunk), history.total)
    yield from days.items()


def _selections(
    everyone: np.ndarray, pool: Sample, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    posts, count = everyone["post"].copy(), math.ceil(TOP * len(everyone))
    quality = posts["quality"].astype(np.float64)
    yield RANDOM, everyone[random.permutation(len(everyone))[:count]]
    yield "Quality alone", everyone[np.argsort(-quality, kind="stable")[:count]]
    ours = select(posts, quality, count)
    posts["group"] = 0
    yield "Plain DPP", everyone[select(posts, quality, count)]
    yield OURS, everyone[ours]
    [(_, published)] = opinions.picks(pool, np.zeros(0, np.int64))
    rows = np.empty(len(published), _CANDIDATE)
    rows["stock"], rows["post"] = (
        [one.symbol for one in published],
        pool.rows[[one.place for one in published]],
    )
    yield f"Published top {opinions.FOR_THE_MARKET}", rows


def _described(day: int, picked: np.ndarray, vectors: np.ndarray) -> _Picks:
    posts, count = picked["post"], len(picked)
    cosines = posts["vector"] @ posts["vector"].T
    np.fill_diagonal(cosines, np.nan)
    coverage = np.full(count, np.nan)
    coverage[0] = (vectors @ posts["vector"].T).max(1).mean()
    copies = count_copies(np.ascontiguousarray(posts["keys"]), np.array([count]))
    return _Picks(
        np.full(count, day),
        picked["stock"],
        posts["sentiment"] > 0,
        (copies > 1).astype(float),
        np.fmax.reduce(cosines, 1).astype(float),
        coverage,
    )


def _profits(
    picks: dict[str, _Picks], outcomes: Outcomes, symbols: np.ndarray, horizon: int, scope: str
) -> Table:
    rows, results = [], {}
    for method, its in picks.items():
        entries = np.array([calendar().after(day) for day in its.days.tolist()])
        figures = excursions(outcomes.starting(entries, symbols[its.stocks], horizon), its.bullish)
        known = ~np.isnan(figures[0])
        blocks, figures = results[method] = (
            np.searchsorted(outcomes.days, entries[known]) // horizon,
            figures[:, known],
        )
        rows.append([method, f"{known.sum():,}", *(mean(blocks, one).written(".2f", 100) for one in figures)])
    (our_blocks, ours), (their_blocks, theirs) = results[OURS], results[RANDOM]
    gaps = (_gap(our_blocks, one, their_blocks, other) for one, other in zip(ours, theirs, strict=True))
    rows.append([f"{OURS} minus random", "", *(gap.written(".2f", 100) for gap in gaps)])
    return Table(
        f"Following the top {TOP:.0%} for {horizon} trading days",
        f"{scope} In percent from the next open. The 95% intervals resample blocks of {horizon} days.",
        ["Method", "Picks", "MPP", "ML", "Realised return"],
        rows,
    )


def _gap(our_blocks: np.ndarray, ours: np.ndarray, their_blocks: np.ndarray, theirs: np.ndarray) -> Estimate:
    values = np.concatenate([ours, theirs])
    mine = np.arange(len(values)) < len(ours)
    terms = [values * mine, mine, values * ~mine, ~mine]
    return estimate(np.concatenate([our_blocks, their_blocks]), terms, lambda a, m, b, n: a / m - b / n)


def _variety(picks: dict[str, _Picks]) -> Table:
    return Table(
        "Redundancy and coverage",
        "Near-copies: picks that repeat another of their day. Redundancy: a pick's cosine to the nearest other. "
        "Coverage: each of the day's opinions' cosine to the nearest pick.",
        ["Method", "Near-copies, %", "Redundancy", "Coverage", "Bullish, %"],
        [
            [
                method,
                mean(its.days, its.copied).written(".1f", 100),
                mean(its.days, its.nearest).written(".3f"),
                mean(its.days, its.coverage).written(".3f"),
                f"{100 * its.bullish.mean():.0f}",
            ]
            for method, its in picks.items()
        ],
    )
