"""How the stages tell their caller where the time goes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TypeVar

T = TypeVar("T")
Timer = Callable[[str], AbstractContextManager[object]]  # it is entered with each step's name


def timed(items: Iterator[T], timer: Timer, step: str) -> Iterator[T]:
    """Count the time that it takes to make the items, but not to use them."""
    while True:
        with timer(step):
            item = next(items, None)
        if item is None:
            return
        yield item
