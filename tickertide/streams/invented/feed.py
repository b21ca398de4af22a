"""The invented market as an endless feed, on the real clock and the real calendar."""

import asyncio
import logging
import sys
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import date

from msgspec import Struct

from tickertide.errors import InputError
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import NO_DAY, SECOND, calendar, to_date, to_day
from tickertide.settings import Cluster
from tickertide.streams.board.board import INVENTED_PREFIX
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.invented.intraday import PAST_DAYS, Event, around_the_clock, events
from tickertide.streams.invented.market import invented_days
from tickertide.streams.kafka.control import MARKED, controlling
from tickertide.streams.kafka.sender import sending

log = logging.getLogger(__name__)


class Recipe(Struct):
    """Kept with the stream, so that a restart goes on with the same market."""

    seed: int
    tweets: int
    start: date

    @classmethod
    def new(cls, seed: int, tweets: int, now: int) -> "Recipe":
        return cls(seed, tweets, to_date(calendar().ending_with(calendar().last_ended(now), PAST_DAYS)[0]))


RECIPE = Format("invented", Recipe)


def due(recipe: Recipe, marked: int, clock: Callable[[], int]) -> Iterator[list[Event] | int]:
    """For ever: the records that have come due since the last step, which may be none, or a day to mark."""
    for day in invented_days(recipe.seed, days=sys.maxsize, tweets=recipe.tweets, start=recipe.start):
        if (number := to_day(day.day)) > marked:
            waiting = events(around_the_clock(day), minutes=clock() < calendar().close(number))
            while waiting:
                count = bisect_right(waiting, clock() - SECOND, key=lambda one: one.time)
                yield waiting[:count]
                del waiting[:count]
            yield number


async def feed_invented(cluster: Cluster, seed: int, tweets: int, metrics: FeedMetrics) -> None:
    if not cluster.prefix.startswith(INVENTED_PREFIX):
        raise InputError(
            f"invented records must stay out of real streams: give this feed and its workers "
            f"--prefix {INVENTED_PREFIX}. (or any that starts with {INVENTED_PREFIX!r})"
        )

    def clock() -> int:
        return time.time_ns() // 1000

    async with sending(cluster) as sender, controlling(cluster, sender) as control:
        recipe = control.get(RECIPE)
        if recipe is None:
            if control.day(MARKED) != NO_DAY:
                raise InputError(f"the topics under {cluster.prefix} hold another stream: try a new --prefix")
            await control.put(RECIPE, recipe := Recipe.new(seed, tweets, clock()))
        log.info(
            "an invented market from %s on, with seed %d, to %s", recipe.start, recipe.seed, cluster.prefix
        )
        metrics.connected.set(1)
        for step in due(recipe, control.day(MARKED), clock):
            if isinstance(step, int):
                await control.publish([step])
            elif step:
                await control.publish((one.source, one.key, one.value) for one in step)
                for one in step:
                    metrics.records(one.source).inc()
                metrics.last_record.set_to_current_time()
            else:
                await asyncio.sleep(0.2)
