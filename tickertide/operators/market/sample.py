"""A bounded table whose content does not depend on the order in which rows were added."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from tickertide.kernels.cache import njit

_RANK_BITS = np.uint64(43)
_RANK_MASK = (np.uint64(1) << _RANK_BITS) - np.uint64(1)
_GROUP_BITS = np.uint64(64) - _RANK_BITS


class Sample(Struct):
    """Keeps each group's `per_group` rows of lowest rank. With a hash as rank, that is a uniform sample.

    When there are more than `total` in all, `per_group` is halved, and at 1 the lowest ranks overall stay.
    Rows of the same group and rank are one. `texts`, if used, run parallel to the rows.
    """

    per_group: int
    total: int
    rows: np.ndarray
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    texts: list[tuple[str, str]] = []
    size: int = 0
    sorted: int = 0  # rows past this many came after the last trim
    trims: int = 0
    cutoffs: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # by group: its last kept key

    def add(
        self, groups: np.ndarray, ranks: np.ndarray, rows: np.ndarray, texts: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`groups` are small integers; `ranks` are uint64, of which the high 43 bits count."""
        keys = groups.astype(np.uint64) << _RANK_BITS | ranks >> _GROUP_BITS
        if len(self.cutoffs):
            wanted = np.flatnonzero(keys <= self.cutoffs[np.minimum(groups, len(self.cutoffs) - 1)])
            keys, rows, texts = (
                keys[wanted],
                rows.take(wanted),
                texts and [texts[index] for index in wanted.tolist()],
            )
        end = self.size + len(keys)
        if end > len(self.keys):
            self.keys, self.rows = (
                _grown(one, self.size, end + max(end // 4, min(end, 1024))) for one in (self.keys, self.rows)
            )
        self.keys[self.size : end], _opaque(self.rows)[self.size : end] = keys, _opaque(rows)
        self.texts += texts
        self.size = end
        if self.size - self.sorted > max(self.sorted // 4, 8192):
            self.trim()

    def kept(self, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The group and the index of each row that is kept, of all groups or of some, by group and rank."""
        if groups is None:
            self.trim()
            return self._groups(self.keys[: self.size]), np.arange(self.size)
        _, index = self.held(groups)
        order, place = self._ordered(self.keys[index])
        index = index[order[place < self.per_group]]
        return self._groups(self.keys[index]), index

    def held(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `kept`, but quicker: by group alone, and with the rows that the next trim may drop."""
        return _by_group(self.keys[: self.size], groups)

    def move(self, groups: np.ndarray, shift: int, flip: int = 0) -> np.ndarray:
        """Add `shift` to those `groups`, and XOR their ranks with `flip`.

        A row that thus meets one of its group and rank gives way to it. Returns those rows.
        """
        (_, moved), (_, there) = self.held(groups), self.held(groups + shift)
        keys = (self.keys[moved].view(np.int64) + (shift << int(_RANK_BITS))).view(np.uint64)
        keys ^= np.uint64(flip) >> _GROUP_BITS
        _, mine, theirs = np.intersect1d(keys, self.keys[there], return_indices=True)
        twins, self.keys[moved] = self.rows[moved[mine]], keys
        self.rows[moved[mine]] = self.rows[there[theirs]]
        if len(twins) or (moved < self.sorted).any():
            self.sorted = 0
            self.trim()
        return twins

    def ranks(self, index: np.ndarray) -> np.ndarray:
        """As fractions of the largest rank."""
        return (self.keys[index] & _RANK_MASK) / float(_RANK_MASK)

    def trim(self) -> None:
        if self.sorted == self.size:
            return
        order, place = self._ordered(self.keys[: self.size])
        while self.per_group > 1 and np.count_nonzero(place < self.per_group) > self.total:
            self.per_group //= 2
        if self.per_group > 1 and len(last := self.keys[order[place == self.per_group - 1]]):
            self.cutoffs = np.full(self._groups(last)[-1] + 2, np.iinfo(np.uint64).max, np.uint64)
            self.cutoffs[self._groups(last)] = last
        order = order[place < self.per_group]
        if len(order) > self.total:
            order = order[np.sort(np.argsort(self.keys[order] & _RANK_MASK, kind="stable")[: self.total])]
        self.keys, self.rows = self.keys[order], self.rows.take(order)
        self.texts = self.texts and [self.texts[index] for index in order.tolist()]
        self.size = self.sorted = len(order)
        self.trims += 1

    def _ordered(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Indices of the distinct `keys` in order, and each one's place within its group."""
        order = np.argsort(keys)
        order = order[_changes(keys[order])]
        position = np.arange(len(order))
        return order, position - np.maximum.accumulate(position * _changes(self._groups(keys[order])))

    @staticmethod
    def _groups(keys: np.ndarray) -> np.ndarray:
        return (keys >> _RANK_BITS).view(np.int64)


@njit(cache=True, nogil=True)
def _by_group(keys: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort of the rows of `groups`."""
    others = np.uint64(groups.max() + 1 if len(groups) else 0)
    wanted, starts = np.zeros(others + np.uint64(1), np.bool_), np.zeros(others + np.uint64(1), np.int64)
    for group in groups:
        wanted[group] = True
    rows, count = np.empty(len(keys) + 1, np.int64), 0
    for row in range(len(keys)):
        rows[count] = row
        count += int(wanted[min(keys[row] >> _RANK_BITS, others)])
    for row in rows[:count]:
        starts[np.int64(keys[row] >> _RANK_BITS) + 1] += 1
    starts = starts.cumsum()
    ordered, index = np.empty(count, np.int64), np.empty(count, np.int64)
    for row in rows[:count]:
        group = np.int64(keys[row] >> _RANK_BITS)
        ordered[starts[group]], index[starts[group]] = group, row
        starts[group] += 1
    return ordered, index


def _opaque(rows: np.ndarray) -> np.ndarray:
    """numpy copies structured rows field by field, and these as plain bytes, many times faster."""
    return rows.view(f"V{rows.itemsize}")


def _changes(values: np.ndarray) -> np.ndarray:
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def _grown(array: np.ndarray, used: int, capacity: int) -> np.ndarray:
    grown = np.zeros(capacity, array.dtype)
    _opaque(grown)[:used] = _opaque(array)[:used]
    return grown
