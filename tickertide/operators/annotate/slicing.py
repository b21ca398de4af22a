"""Cuts records into runs that take little memory to annotate, however long or crowded their texts are."""

from collections.abc import Iterator
from typing import Protocol, TypeVar


class _Record(Protocol):
    @property
    def value(self) -> bytes: ...


T = TypeVar("T", bound=_Record)

_HEAVIEST = 1 << 20  # about 4,000 plain tweets
_CASHTAGS_TO_DOUBLE = 4  # each stock in a post may list each of its numerals


def light_runs(records: list[T]) -> Iterator[list[T]]:
    """A record's exact repeats stay with it, to be annotated once."""
    start = weight = 0
    for at, record in enumerate(records):
        value = record.value
        if weight > _HEAVIEST and value != records[at - 1].value:
            yield records[start:at]
            start, weight = at, 0
        weight += len(value) * (1 + value.count(b"$") // _CASHTAGS_TO_DOUBLE)
    if records:
        yield records[start:]
