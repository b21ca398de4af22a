"""Which model publishes when. A model is never swapped in place: its successor builds a state of its own.

Each generation has its own consumer group, journal and snapshots. A new one reads the retained input in
silence. Once it has caught up, it names the day from which its signals replace its predecessor's.
"""

from datetime import date
from typing import NamedTuple

from msgspec import Struct

from tickertide.errors import StateError
from tickertide.operators.codec import Format
from tickertide.operators.trading_days import calendar, to_date, to_day
from tickertide.streams.kafka.control import CLOSED, Control

NEVER = 2**63
# The ids of the models that releases have packaged. A stream on one of them moves to the next by itself.
PACKAGED_MODELS = ["7f5eb7cea102"]


class Generation(Struct):
    """It publishes signals from `first_day` on, and annotations of what reaches Kafka from `since` on."""

    model: str
    first_day: date = date.max
    since: int = NEVER

    @property
    def has_begun(self) -> bool:
        return self.since != NEVER


GENERATION = Format("reign/", Generation)


class Term(NamedTuple):
    """From a generation's start up to its successor's."""

    first_day: date
    end_day: date
    since: int
    until: int


class Rollout(NamedTuple):
    """The generations by number, and the last day that each has closed."""

    generations: dict[int, Generation]
    closed: dict[int, date]

    @classmethod
    def read(cls, control: Control) -> "Rollout":
        generations = {int(number): one for number, one in control.all(GENERATION).items()}
        return cls(generations, {int(suffix[1:] or 0): day for suffix, day in control.all(CLOSED).items()})

    def choose(self, model: str, replaces: str | None, *, is_packaged: bool) -> int:
        """The generation that a worker joins. A `--replace` works once, however often its worker restarts."""
        if not self.generations:
            return 0
        new = max(self.generations) + 1
        current = self.predecessor(new)
        running = self.generations[current].model
        mine = sorted(number for number, one in self.generations.items() if one.model == model)
        if replaces == f"{running}.{new}":
            return new
        if mine and mine[-1] >= current:
            return mine[-1]
        repeats = any(
            number and self.generations[self.predecessor(number)].model == running for number in mine
        )
        if (replaces == running and not repeats) or (is_packaged and running in PACKAGED_MODELS and not mine):
            return new
        if mine and self.unclosed(mine[-1]):
            return mine[-1]
        raise StateError(
            f"this stream runs model {running}, and this is {model}: give that one with --model, "
            + (
                f"go back to this one with --replace {running}.{new}"
                if mine
                else f"move to this one with --replace {running}"
            )
            + ", or start a new stream with another --prefix"
        )

    def predecessor(self, number: int) -> int:
        """The last generation before this one to have begun."""
        return max(other for other, one in self.generations.items() if other < number and one.has_begun)

    def term(self, number: int) -> Term:
        own = self.generations.get(number, Generation("")) if number else Generation("", date.min, 0)
        later = [Generation(""), *(one for other, one in self.generations.items() if other > number)]
        return Term(
            own.first_day, min(one.first_day for one in later), own.since, min(one.since for one in later)
        )

    def unclosed(self, number: int) -> date | None:
        """The first day of a generation's term that it has yet to close."""
        term = self.term(number)
        day = max(term.first_day, to_date(calendar().after(to_day(self.closed.get(number, date.min)))))
        return day if day < term.end_day else None

    def awaited(self, number: int) -> tuple[int, date] | None:
        """The first earlier generation with a day to close, and that day."""
        return next(((other, day) for other in range(number) if (day := self.unclosed(other))), None)
