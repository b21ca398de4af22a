"""The ids of a day's posts, as 64-bit hashes."""

import numpy as np
from msgspec import Struct, field

from tickertide.kernels.cache import njit

GENERATION = 2_000_000


class SeenIds(Struct):
    """Remembers at least the last GENERATION ids, and at most twice as many, in two open hash tables."""

    newer: np.ndarray = field(default_factory=lambda: np.zeros(16, np.uint64))
    older: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint64))
    count: int = 0

    def holds(self, ids: np.ndarray) -> np.ndarray:
        return _probe(self.newer, ids, False) | _probe(self.older, ids, False)

    def add(self, ids: np.ndarray) -> np.ndarray:
        """Remember `ids`, which are not 0, and return which of them are new."""
        if self.count >= GENERATION:
            self.older, self.newer, self.count = self.newer, np.zeros(16, np.uint64), 0
        if (needed := 2 * (self.count + len(ids))) > len(self.newer):
            held, self.newer = self.newer[self.newer != 0], np.zeros(1 << needed.bit_length(), np.uint64)
            _probe(self.newer, held, True)
        added = ~_probe(self.newer, ids, True)
        self.count += int(added.sum())
        return added & ~_probe(self.older, ids, False)


@njit(cache=True, nogil=True)
def _probe(table: np.ndarray, ids: np.ndarray, insert: bool) -> np.ndarray:
    found = np.empty(len(ids), np.bool_)
    for index in range(len(ids)):
        slot = np.int64(ids[index] >> np.uint64(1)) & (len(table) - 1)
        while table[slot] != 0 and table[slot] != ids[index]:
            slot = (slot + 1) & (len(table) - 1)
        found[index] = table[slot] != 0
        if insert:
            table[slot] = ids[index]
    return found
