"""Decides each row's outcome (applied, duplicate, late or rejected) and adds the applied ones to their days."""

from typing import NamedTuple

import numpy as np

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.operators.batch import Batch, Refusal, RowKind
from tickertide.operators.listed import listed_symbols
from tickertide.operators.market.day import Day
from tickertide.operators.market.direction.day import DirectionDay
from tickertide.operators.market.ledger import Gap, Outcome
from tickertide.operators.market.seen_ids import SeenIds
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import calendar
from tickertide.records import SOURCES

_TOO_MANY_PRICED = (
    f"the market already has prices of {limits.PRICED_SYMBOLS:,} stocks, the limit; set --symbols"
)
_TOO_MANY_NAMED = "the day's posts name too many stocks for the limit, so this one is left out; set --symbols"
# Once half of a day's room is taken, only a post on few stocks may add one, and one author only so many.
_FEW_STOCKS, _NEW_SYMBOLS_AN_AUTHOR = 3, 32


class _Refused(NamedTuple):
    row: int
    symbol: str
    reason: str


def take_in(state: MarketState, batch: Batch) -> list[Refusal | Gap]:
    kinds, days = batch.rows["kind"], batch.rows["day"]
    new, marks, gaps = state.ledger.admit(batch)
    outcomes = np.where(new & (kinds != RowKind.MARK), Outcome.APPLIED, Outcome.UNCOUNTED)
    outcomes[new & (kinds == RowKind.REJECT)] = Outcome.REJECTED
    outcomes[new & (kinds == RowKind.POST) & (days <= marks)] = Outcome.LATE

    refusals = _add_quotes(state, batch, new.tolist(), marks.tolist())
    outcomes[[refusal.row for refusal in refusals]] = Outcome.REJECTED
    posts = (kinds == RowKind.POST) & (outcomes == Outcome.APPLIED)
    embedding_rows = batch.embedding_rows()
    for number in np.unique(days[posts]).tolist():
        day, mine = _day(state, batch, number), posts & (days == number)
        outcomes[_drop_duplicates(state, day, batch, mine)] = Outcome.DUPLICATE
        counted = mine[batch.mentions["row"]]
        if left_out := _drop_past_the_limit(state, day, batch, counted):
            refusals += left_out
            emptied = np.setdiff1d([one.row for one in left_out], batch.mentions["row"][counted])
            outcomes[emptied], mine[emptied] = Outcome.REJECTED, False
        if mine.any():
            day.add_posts(batch, np.flatnonzero(mine), np.flatnonzero(counted), embedding_rows)

    for number in np.unique(days[batch.rows["live"] & (outcomes == Outcome.APPLIED)]).tolist():
        if number in state.days:
            state.days[number].is_live = True
    np.add.at(state.ledger.counts, (batch.rows["source"], outcomes), 1)
    return [*(_refusal(batch, one) for one in refusals), *gaps]


def _refusal(batch: Batch, refused: _Refused) -> Refusal:
    source, partition, offset = batch.rows[["source", "partition", "offset"]].item(refused.row)
    return Refusal(
        SOURCES[source], partition, offset, RecordError(refused.reason, "limit"), refused.symbol.encode()
    )


def _day(state: MarketState, batch: Batch, number: int) -> Day:
    if number not in state.days:
        state.days[number] = Day(number, DirectionDay.empty(number, batch.embeddings.shape[1]))
    return state.days[number]


def _add_quotes(state: MarketState, batch: Batch, new: list[bool], marks: list[int]) -> list[_Refused]:
    if batch.quotes and len(state.priced) >= limits.PRICED_SYMBOLS:  # make room: some may have been delisted
        state.priced = set(state.direction.prices.symbols).union(
            *(day.direction.candles.by_symbol for day in state.days.values()),
            (quote.symbol for quotes in state.late_quotes.values() for quote in quotes),
        )
    refusals = []
    for row, quote in batch.quotes:
        if not new[row] or not (quote.prices or quote.split or quote.dividend or quote.renamed):
            continue
        if len(state.priced) >= limits.PRICED_SYMBOLS and quote.symbol not in state.priced:
            refusals.append(_Refused(row, quote.symbol, _TOO_MANY_PRICED))
            continue
        state.priced.add(quote.symbol)
        # One that follows its partition's mark follows that day's close, however the other partitions run.
        if late := quote.day <= marks[row]:
            state.late_quotes.setdefault(marks[row], []).append(quote)
        if late or _day(state, batch, quote.day).add_quote(quote):
            state.tally("revised_bars")
    return refusals


def _drop_duplicates(state: MarketState, day: Day, batch: Batch, mine: np.ndarray) -> np.ndarray:
    """Clear from `mine`, and return, the rows whose id came on this trading day or on one next to it."""
    rows = np.flatnonzero(mine)
    ids = batch.rows["id"][rows]
    fresh = np.ones(len(rows), bool)
    for number in (calendar().before(day.day), calendar().after(day.day)):
        if seen := _ids(state, number):
            fresh &= ~seen.holds(ids)
    fresh[fresh] = day.ids.add(ids[fresh])
    mine[rows[~fresh]] = False
    return rows[~fresh]


def _ids(state: MarketState, number: int) -> SeenIds | None:
    if number == state.closed:
        return state.closed_ids
    return state.days[number].ids if number in state.days else None


def _drop_past_the_limit(state: MarketState, day: Day, batch: Batch, counted: np.ndarray) -> list[_Refused]:
    """Clear from the `counted` mentions those of stocks with no room. Listed or priced ones always have room."""
    named = len(day.symbols) - len(day.direction.candles.by_symbol)
    if named + len(batch.symbols) <= limits.SYMBOLS_A_DAY // 2:
        return []
    listed = listed_symbols()
    newcomers: set[str] = set()
    refused: dict[int, _Refused] = {}
    rows, authors = batch.mentions["row"].tolist(), batch.mentions["voice"]["author"].tolist()
    stocks = np.bincount(batch.mentions["row"]).tolist()
    for at in np.flatnonzero(counted).tolist():
        symbol, row, author = batch.symbols[at], rows[at], authors[at]
        if symbol in day.symbols or symbol in newcomers or symbol in state.priced:
            continue
        if (taken := named + len(newcomers)) >= limits.SYMBOLS_A_DAY // 2 and symbol not in listed:
            added = day.added_by.get(author, 0)
            if taken >= limits.SYMBOLS_A_DAY or stocks[row] > _FEW_STOCKS or added >= _NEW_SYMBOLS_AN_AUTHOR:
                counted[at] = False
                refused.setdefault(row, _Refused(row, symbol, _TOO_MANY_NAMED))
                continue
            day.added_by[author] = added + 1
        newcomers.add(symbol)
    return list(refused.values())
