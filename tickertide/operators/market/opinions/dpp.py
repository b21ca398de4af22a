"""Greedy selection by a determinantal point process on L = q Z q (Chen, Zhang and Zhou, 2018)."""

import numpy as np

from tickertide.kernels.cache import njit

_SAME_MEANING = 0.95  # cosine of two sentence vectors
_SAME_WORDS = 0.5  # Jaccard similarity of two word sketches


@njit(cache=True, nogil=True)
def select_in_each(
    pool: np.ndarray, quality: np.ndarray, starts: np.ndarray, ends: np.ndarray, count: int
) -> np.ndarray:
    """`select` on each of the slices of `pool`, as indices of the whole."""
    picks, taken = np.empty(len(starts) * count, np.int64), 0
    for part in range(len(starts)):
        start, end = starts[part], ends[part]
        if start < end:
            for pick in select(pool[start:end], quality[start:end], count):
                picks[taken], taken = start + pick, taken + 1
    return picks[:taken]


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def select(pool: np.ndarray, quality: np.ndarray, count: int) -> np.ndarray:
    """Indices of up to `count` of `pool` (opinions.POOLED), best first. Ties go to the earlier one.

    Z is the cosine of the sentence vectors. Each group has its own process and an even share of the
    picks. Across groups, no two picks have one author or are near-copies.
    """
    size = len(pool)
    taken = np.full(128, -1)
    for one in pool:
        taken[one["group"]] = 0
    quota = -(-count // max((taken == 0).sum(), 1))
    residual = np.ones(size)  # the squared distance from the span of the group's picks
    factors = np.zeros((size, quota))  # rows of the Cholesky factor
    picks: list[int] = []
    while len(picks) < count and size:
        best = int(np.argmax(quality**2 * residual))
        if quality[best] ** 2 * residual[best] < 1e-9:
            break
        picks.append(best)
        pick, length = pool[best], np.sqrt(residual[best])
        step = taken[pick["group"]]
        taken[pick["group"]] += 1
        for index in range(size):
            other = pool[index]
            if residual[index] <= 0:
                continue
            cosine = 0.0
            for axis in range(len(pick["vector"])):
                cosine += pick["vector"][axis] * other["vector"][axis]
            if cosine > _SAME_MEANING or _repeats(pick, other):
                residual[index] = 0
            elif other["group"] == pick["group"]:
                explained = 0.0
                for earlier in range(step):
                    explained += factors[best, earlier] * factors[index, earlier]
                factors[index, step] = (cosine - explained) / length
                residual[index] = max(residual[index] - factors[index, step] ** 2, 0) * (step + 1 < quota)
    return np.array(picks, np.int64)


@njit(cache=True, inline="always")
def _repeats(one: np.void, other: np.void) -> bool:
    same = one["author"] == other["author"]
    for key in range(len(one["keys"])):
        same |= one["keys"][key] == other["keys"][key]
    both = either = 0
    for word in range(len(one["sketch"])):
        both += _bits(one["sketch"][word] & other["sketch"][word])
        either += _bits(one["sketch"][word] | other["sketch"][word])
    return same or both >= _SAME_WORDS * either


@njit(cache=True, inline="always")
def _bits(word: np.uint64) -> int:
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
