"""The attention kernels on the CPU: float32 products by BLAS, in blocks that fit the cache, and float64 sums."""

import numpy as np

from tickertide.kernels.attention_state import AttentionState, Readout
from tickertide.kernels.cache import njit

_TWEETS = 512  # the most that are summed in float32
_SCORES = 1 << 17  # held at once
_NEGLIGIBLE = -60.0  # further below the maximum, exp gives denormal floats, which are slow


def update(
    state: AttentionState, queries: np.ndarray, embeddings: np.ndarray, weights: np.ndarray | None
) -> None:
    queries, embeddings = queries.astype(np.float32, copy=False), embeddings.astype(np.float32, copy=False)
    weights = np.ones(len(embeddings), np.float32) if weights is None else np.asarray(weights, np.float32)
    for tweets in _blocks(len(embeddings), _TWEETS):
        block, weight = np.ascontiguousarray(embeddings[tweets]), weights[tweets]
        scaled = block * weight[:, None]
        _add_rows(state.total, scaled)
        state.mass[0] += weight.sum(dtype=np.float64)
        for rows in _blocks(len(queries), _SCORES // _TWEETS):
            shares = queries[rows] @ block.T
            maximum = np.maximum(state.maximum[rows], shares.max(1), dtype=np.float32)
            _exponentiate(shares, maximum)
            sums = state.maximum[rows], state.normaliser[rows], state.weighted[rows]
            _merge(*sums, maximum, shares @ weight, shares @ scaled)


def readout(
    state: AttentionState, keys: np.ndarray, features: np.ndarray, mask: np.ndarray, peers: int
) -> Readout:
    queries = _means(state.weighted, state.normaliser, state.total, state.mass)
    trends = np.zeros((len(queries), features.shape[1]), np.float32)
    best, global_weights = np.full((len(queries), peers), -1), np.zeros(len(keys), np.float32)
    if len(stocks := np.flatnonzero(mask)):
        keys, features = (
            np.asarray(one if mask.all() else one[stocks], np.float32) for one in (keys, features)
        )
        for rows in _blocks(len(queries), max(64, _SCORES // len(stocks))):
            shares = queries[rows] @ keys.T
            _rank(shares, stocks, best[rows])
            _exponentiate(shares, shares.max(1))
            normaliser = shares.sum(1, keepdims=True)
            np.divide(shares @ features, normaliser, out=trends[rows])
        global_weights[stocks] = shares[-1] / normaliser[-1]
    return Readout(trends[-1], global_weights, trends[:-1], best[:-1])


def _exponentiate(scores: np.ndarray, maximum: np.ndarray) -> None:
    _lower(scores, maximum)
    np.exp(scores, out=scores)  # numba's exp is not vectorised


@njit(cache=True, nogil=True)
def _lower(scores: np.ndarray, maximum: np.ndarray) -> None:
    for row in range(len(scores)):
        top = maximum[row]
        for column in range(scores.shape[1]):
            scores[row, column] = max(scores[row, column] - top, np.float32(_NEGLIGIBLE))


@njit(cache=True)
def _add_rows(total: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        for axis in range(len(total)):
            total[axis] += rows[row, axis]


@njit(cache=True)
def _merge(
    maximum: np.ndarray,
    normaliser: np.ndarray,
    weighted: np.ndarray,
    new_maximum: np.ndarray,
    more_normaliser: np.ndarray,
    more_weighted: np.ndarray,
) -> None:
    for row in range(len(maximum)):
        decay, maximum[row] = np.exp(maximum[row] - new_maximum[row]), new_maximum[row]
        normaliser[row] = normaliser[row] * decay + more_normaliser[row]
        for axis in range(weighted.shape[1]):
            weighted[row, axis] = weighted[row, axis] * decay + more_weighted[row, axis]


@njit(cache=True)
def _means(weighted: np.ndarray, normaliser: np.ndarray, total: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Equation 8 is equation 10 for one more row, whose query is the day's mean. Having seen nothing gives 0."""
    means = np.empty((len(weighted) + 1, len(total)), np.float32)
    for row in range(len(means)):
        sums, divisor = (weighted[row], normaliser[row]) if row < len(weighted) else (total, mass[0])
        factor = 1 / divisor if divisor else 0.0
        for axis in range(len(total)):
            means[row, axis] = sums[axis] * factor
    return means


@njit(cache=True, nogil=True)
def _rank(scores: np.ndarray, stocks: np.ndarray, best: np.ndarray) -> None:
    """Fill each row of `best` with the `stocks` of the highest scores, the earlier one first in a tie."""
    last = best.shape[1] - 1
    highest = np.empty(last + 1, np.float32)
    for row in range(len(scores) if last >= 0 else 0):
        highest[:] = -np.inf
        for column in range(len(stocks)):
            score, place = scores[row, column], last
            if score > highest[last]:
                while place and score > highest[place - 1]:
                    highest[place], best[row, place] = highest[place - 1], best[row, place - 1]
                    place -= 1
                highest[place], best[row, place] = score, stocks[column]


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
