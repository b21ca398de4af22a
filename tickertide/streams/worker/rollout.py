"""Which model publishes when. A model is never swapped in place: its successor builds a state of its own.

Each reign has its own consumer group, journal and snapshots. A successor reads the retained input in
silence. Once it has caught up, it names the day from which its signals replace its predecessor's.
"""

import time
from datetime import date
from typing import NamedTuple

from msgspec import Struct

from tickertide.errors import StateError
from tickertide.operators.trading_days import SECOND, calendar, to_date
from tickertide.settings import Cluster
from tickertide.streams.kafka.control import Control

_KEY = "reign/"
_NOTICE = 10 * SECOND  # for every annotator to hear of the change
_NEVER = 2**63


class Reign(Struct):
    """It publishes signals from `first_day` on, and annotations of what reaches Kafka from `since` on."""

    model: str
    first_day: date = date.max
    since: int = _NEVER


class Term(NamedTuple):
    """From a reign's start up to its successor's."""

    first_day: date
    end_day: date
    since: int
    until: int

    @property
    def has_begun(self) -> bool:
        return self.since != _NEVER


def choose_reign(control: Control, cluster: Cluster, model: str, replaces: str | None) -> int:
    """The number of the reign that a worker with this model joins."""
    reigns = _reigns(control)
    ruling = [number for number, reign in reigns.items() if reign.since != _NEVER]
    if not ruling:
        return 0
    newest, current = max(reigns), reigns[ruling[-1]].model
    if current == model:
        return ruling[-1]
    if reigns[newest].model == model:
        return newest
    if replaces == current:
        return newest + 1
    if len(ruling) > 1 and reigns[ruling[-2]].model == model:
        return ruling[-2]  # it may have its last day to finish
    raise StateError(
        f"the topics under {cluster.prefix} run model {current}, and this is {model}: give that one with --model, "
        f"move them to this one with --replace {current}, or start a new stream with another --prefix"
    )


async def register(control: Control, number: int, model: str) -> None:
    """By the market's owner: the group has by then let in the workers of one model only."""
    await control.catch_up()
    if number not in _reigns(control):
        await control.put(f"{_KEY}{number}", Reign(model) if number else Reign(model, date.min, 0))


async def begin(control: Control, number: int, model: str, newest_day: int) -> date:
    """Take over after the close of `newest_day`."""
    if max(_reigns(control)) > number:
        raise StateError(f"another model has been started to replace the running one since {model} was")
    first_day = to_date(calendar().after(newest_day))
    await control.put(f"{_KEY}{number}", Reign(model, first_day, time.time_ns() // 1000 + _NOTICE))
    return first_day


def term(control: Control, number: int) -> Term:
    reigns = _reigns(control)
    own = reigns.get(number, Reign("")) if number else Reign("", date.min, 0)
    later = [Reign(""), *(reign for other, reign in reigns.items() if other > number)]
    return Term(
        own.first_day, min(one.first_day for one in later), own.since, min(one.since for one in later)
    )


def _reigns(control: Control) -> dict[int, Reign]:
    numbers = sorted(int(key.removeprefix(_KEY)) for key in control.keys(_KEY))
    return {number: reign for number in numbers if (reign := control.get(f"{_KEY}{number}", Reign))}
