"""Weights under which one account, or one text, counts once however often it is posted."""

import numpy as np
from numba import njit


def flood_weights(groups: np.ndarray, voices: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Each voice's share, over the `mass` in its group that has its author or its text, whichever is more."""
    authors = crowding(groups, voices["author"].astype(np.uint32)[:, None], mass)
    copies = crowding(groups, np.ascontiguousarray(voices["keys"]), mass)
    return voices["share"] / np.maximum(np.maximum(authors, copies), 1)


@njit(cache=True, nogil=True)
def crowding(groups: np.ndarray, keys: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """For each row, the largest sum of `mass` over the rows of its group that share one of its `keys` [N, K].

    A group's rows stand together.
    """
    most = np.zeros(len(groups))
    table = np.empty(4 * len(groups), np.int64)
    totals = np.empty(len(table))
    slots = np.empty(len(groups), np.int64)
    start = 0
    while start < len(groups):
        end = start + 1
        while end < len(groups) and groups[end] == groups[start]:
            end += 1
        size = 2
        while size < 2 * (end - start):
            size *= 2
        for column in range(keys.shape[1]):
            table[:size], totals[:size] = -1, 0
            for row in range(start, end):
                key = np.int64(keys[row, column])
                slot = key & (size - 1)
                while table[slot] != key and table[slot] != -1:
                    slot = (slot + 1) & (size - 1)
                table[slot], slots[row] = key, slot
                totals[slot] += mass[row]
            for row in range(start, end):
                most[row] = max(most[row], totals[slots[row]])
        start = end
    return most
