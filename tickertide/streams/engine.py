"""The whole engine in one process: the annotator and the market, joined with no broker."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tickertide.errors import InputError
from tickertide.models.folder import open_model
from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.batch import Incoming, Refusal
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.crowd.z_scores import DAYS
from tickertide.operators.market.market import Closed, Market
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.records import SOURCES, Annotation, Opinion, Reject, Signal, Source, canonical_symbol
from tickertide.settings import EngineSettings
from tickertide.streams.python_records import encoded
from tickertide.streams.runtime import choose_device

ONE_PARTITION_EACH = (1, 1, 1)


def load_models(settings: EngineSettings) -> Models:
    return Models.load(open_model(settings.model), choose_device(settings.device))


def warm_up(models: Models) -> None:
    """Run every step once, so that the kernels are compiled or loaded before work that is timed."""
    # Enough for z-scores.
    days = list(map(to_date, calendar().ending_with(to_day(date(2020, 1, 31)), DAYS + 2)))
    market, numbering = Market(models), Numbering()
    annotator = Annotator(models, None, {}, ONE_PARTITION_EACH)

    def records(day: date) -> list[tuple[Source, bytes]]:
        tweet = {
            "id": str(day),
            "time": f"{day}T15:00:00Z",
            "text": "$A to 48, stop 39.5: very strong, a great buy",
        }
        bar = {"symbol": "A", "time": day, "open": 45, "high": 45, "low": 45, "close": 45}
        news = {"id": tweet["id"], "time": tweet["time"], "headline": "Agilent rises"}
        return [("tweets", encoded(tweet)), ("news", encoded(news)), ("bars", encoded(bar))]

    # numba compiles for one row and for more
    for some in ([one for day in days[:-1] for one in records(day)], marks(days[-2]), records(days[-1])):
        list(market.fold(annotator(list(numbering(some))).batch))
        market.live_signals("")


class Numbering:
    """Gives records the offsets that they would have on topics of one partition."""

    def __init__(self) -> None:
        self._next: Counter[Source] = Counter()

    def __call__(self, records: Iterable[tuple[Source, bytes]]) -> Iterator[Incoming]:
        received, offsets = time.time_ns() // 1000, self._next
        for source, value in records:
            yield Incoming(source, 0, offsets[source], received, value)
            offsets[source] += 1


def marks(day: date | str) -> list[tuple[Source, bytes]]:
    return [(source, msgspec.json.encode({"mark": day})) for source in SOURCES]


@dataclass
class Output:
    annotations: list[Annotation] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    opinions: list[Opinion] = field(default_factory=list)


class Engine:
    """Feed it records in the topics' formats, ask for live signals at any time, and close days in order.

    >>> engine = Engine()
    >>> _ = engine.feed(tweets=[{"id": "1", "time": "2025-03-04T15:00:02Z", "text": "$ACME to 48"}])
    >>> [(signal.symbol, signal.posts) for signal in engine.close("2025-03-04").signals]
    [('ACME', 1)]
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        symbols: Iterable[str] | None = None,
        names: Mapping[str, Sequence[str]] | None = None,
        device: str = "auto",
        *,
        company_list: bool = True,
        names_in_tweets: bool = False,
    ) -> None:
        listed = symbols.split(",") if isinstance(symbols, str) else symbols
        watchlist = None if listed is None else frozenset(map(canonical_symbol, listed))
        companies = {
            canonical_symbol(one): [it] if isinstance(it, str) else it for one, it in (names or {}).items()
        }
        settings = EngineSettings(
            Path(model) if model else None,
            watchlist,
            companies,
            device,
            company_list=company_list,
            names_in_tweets=names_in_tweets,
        )
        models = load_models(settings)
        self._annotator = Annotator.of(models, settings, ONE_PARTITION_EACH)
        self._market = Market(models)
        self._numbering = Numbering()
        self._editions = 0

    def feed(
        self, *, tweets: Iterable[Any] = (), news: Iterable[Any] = (), bars: Iterable[Any] = ()
    ) -> Output:
        """Each record is a dict or a line of JSON. Returns their annotations and rejects."""
        given = zip(SOURCES, (tweets, news, bars), strict=True)
        return self._run([(source, encoded(record)) for source, records in given for record in records])

    def live(self) -> Output:
        """Live signals and opinions on the stocks that have had a record since the last call."""
        self._editions += 1
        tag = str(self._editions)
        return Output(signals=self._market.live_signals(tag), opinions=self._market.live_opinions(tag))

    def close(self, day: date | str) -> Output:
        """Say that everything through `day` is in. Returns the close signals and opinions of those days."""
        output = self._run(marks(day))
        if output.rejects:
            raise InputError(f"cannot close {day}: {output.rejects[0].reason}")
        return output

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """Records by source and outcome: applied, duplicate, late or rejected."""
        return self._market.state.ledger.totals()

    def _run(self, given: list[tuple[Source, bytes]]) -> Output:
        output = Output()
        for batch, annotations, refusals in self._annotator.in_runs(list(self._numbering(given))):
            output.annotations += annotations
            for made in chain(refusals, self._market.fold(batch)):
                if isinstance(made, Closed):
                    output.signals += made.signals
                    output.opinions += made.opinions
                elif isinstance(made, Refusal):
                    output.rejects.append(made.reject(lambda source, _, offset: f"{source}@{offset}"))
        return output
