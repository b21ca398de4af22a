"""Weights under which one account, or one text, counts once however often it is posted."""

import numpy as np
from numba import njit

from tickertide.operators.fingerprints import KEYS


@njit(cache=True, nogil=True)
def flood_weights(voices: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each voice's share, over the `mass` that has its author or its text, whichever is more.

    Also each voice's novelty (0 for a retweet, else 1 over its copies), and the number of known authors.
    """
    size = len(voices)
    keys, original, signed = np.empty((KEYS, size), np.uint32), np.empty(size), np.empty(size, np.bool_)
    weights, authors = np.empty(size), np.empty(size, np.int64)
    for row in range(size):
        voice = voices[row]
        for column in range(KEYS):
            keys[column, row] = voice["keys"][column]
        authors[row] = voice["author"] >> np.uint64(1)
        weights[row], original[row], signed[row] = voice["share"], not voice["is_retweet"], voice["is_signed"]
    most, copies, table = np.ones(size), np.ones(size), _table(size)
    for column in range(KEYS):
        first = _first_with_key(keys[column], table)
        _raise_to_totals(most, first, mass)
        _raise_to_totals(copies, first, original)
    first = _first_with_key(authors, table)
    _raise_to_totals(most, first, mass)
    return weights / most, original / copies, (signed & (first == np.arange(size))).sum()


@njit(cache=True, nogil=True)
def crowding(groups: np.ndarray, keys: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """For each row, the largest sum of `mass` over the rows of its group that share one of its `keys` [N, K].

    A group's rows stand together.
    """
    most, start = np.zeros(len(groups)), 0
    for end in group_ends(groups):
        table = _table(end - start)
        for column in range(keys.shape[1]):
            first = _first_with_key(keys[start:end, column].copy(), table)
            _raise_to_totals(most[start:end], first, mass[start:end])
        start = end
    return most


@njit(cache=True)
def group_ends(groups: np.ndarray) -> list[int]:
    return [end for end in range(1, len(groups) + 1) if end == len(groups) or groups[end] != groups[end - 1]]


@njit(cache=True)
def _table(rows: int) -> np.ndarray:
    size = 4
    while size < 4 * rows:
        size *= 2
    return np.empty(size, np.int32)


@njit(cache=True)
def _first_with_key(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same key, by an open hash table of rows."""
    table[:] = -1
    first, mask = np.empty(len(keys), np.uint32), np.uint64(len(table) - 1)
    for row in range(len(keys)):
        slot = np.uint64(keys[row]) & mask
        while table[slot] >= 0 and keys[np.uint32(table[slot])] != keys[row]:
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            table[slot] = row
        first[row] = table[slot]
    return first


@njit(cache=True)
def _raise_to_totals(most: np.ndarray, first: np.ndarray, mass: np.ndarray) -> None:
    totals = np.zeros(len(first))
    for row in range(len(first)):
        totals[first[row]] += mass[row]
    for row in range(len(first)):
        most[row] = max(most[row], totals[first[row]])
