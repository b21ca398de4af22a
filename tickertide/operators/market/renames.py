"""The old symbols whose posts count for a new one."""

from collections.abc import Iterable

from msgspec import Struct

from tickertide.operators.decoding import Quote

_REMEMBERED_DAYS = 365


class Rename(Struct, array_like=True):
    new: str
    day: int


def renames_in(quotes: Iterable[Quote]) -> dict[str, Rename]:
    return {one.symbol: Rename(one.renamed, one.day) for one in quotes if one.renamed}


class Renames(Struct):
    """Those of closed days. One ends after a year, or once another stock has the old symbol."""

    by_old_symbol: dict[str, Rename] = {}

    def joined(self, later: dict[str, Rename]) -> "Renames":
        """A stock that is renamed twice keeps both its old symbols."""
        earlier = {
            old: Rename(later.get(one.new, one).new, one.day) for old, one in self.by_old_symbol.items()
        }
        taken = {one.new for one in later.values()}
        return Renames({old: one for old, one in (earlier | later).items() if old not in taken})

    def close(self, day: int, traded: Iterable[str]) -> None:
        ended = self.by_old_symbol.keys() & traded
        self.by_old_symbol = {
            old: one
            for old, one in self.by_old_symbol.items()
            if one.day == day or (old not in ended and day - one.day < _REMEMBERED_DAYS)
        }
