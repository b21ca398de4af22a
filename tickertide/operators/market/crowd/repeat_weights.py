"""Weights under which one account, or one text, counts once however often it is posted.

Each function judges every group by itself. A group's rows stand together, and `ends` says where each stops.
"""

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.batch import KEYS


@njit(cache=True, nogil=True)
def repeat_weights(voices: np.ndarray, mass: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each voice's share, over the `mass` that has its author or its text, whichever is more.

    Also its novelty (0 for a retweet, else 1 over its copies), and whether it is a known author's first.
    """
    size = len(voices)
    keys, authors = np.empty((KEYS, size), np.uint32), np.empty(size, np.uint64)
    shares, original, signed = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    for row in range(size):
        voice = voices[row]
        for column in range(KEYS):
            keys[column, row] = voice["keys"][column]
        authors[row], signed[row] = voice["author"] >> np.uint64(1), voice["is_signed"]
        shares[row], original[row] = voice["share"], not voice["is_retweet"]
    most, copies = np.ones(size), np.ones(size)
    for column in range(KEYS):
        first = first_with_key(keys[column], ends)
        _raise_to_totals(most, first, mass)
        _raise_to_totals(copies, first, original)
    first = first_with_key(authors, ends)
    _raise_to_totals(most, first, mass)
    for row in range(size):
        shares[row], original[row] = shares[row] / most[row], original[row] / copies[row]
        signed[row] &= first[row] == row
    return shares, original, signed


@njit(cache=True, nogil=True)
def count_copies(keys: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each row, the most rows that share one of its `keys` [N, K]."""
    most = np.ones(len(keys))
    for column in range(keys.shape[1]):
        _raise_to_totals(most, first_with_key(keys[:, column].copy(), ends), np.ones(len(keys)))
    return most


def group_ends(groups: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(groups[1:] != groups[:-1], True)[: len(groups)]) + 1


@njit(cache=True)
def first_with_key(keys: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same key, by an open hash table of rows."""
    first, table, start = np.empty(len(keys), np.uint32), np.empty(8 * len(keys) + 4, np.int32), 0
    for end in ends:
        size = 4
        while size < 4 * (end - start):
            size *= 2
        table[:size], mask = -1, np.uint64(size - 1)
        for row in range(start, end):
            slot = np.uint64(keys[row]) & mask
            while table[slot] >= 0 and keys[np.uint32(table[slot])] != keys[row]:
                slot = (slot + np.uint64(1)) & mask
            if table[slot] < 0:
                table[slot] = row
            first[row] = table[slot]
        start = end
    return first


@njit(cache=True)
def _raise_to_totals(most: np.ndarray, first: np.ndarray, mass: np.ndarray) -> None:
    totals = np.zeros(len(first))
    for row in range(len(first)):
        totals[first[row]] += mass[row]
    for row in range(len(first)):
        most[row] = max(most[row], totals[first[row]])
