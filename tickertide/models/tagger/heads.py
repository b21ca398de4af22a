"""The tagger's small layers, from the BiLSTM's states to its answers, as `TaggerNetwork.forward` has them."""

from typing import NamedTuple

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.models.tagger.layout import REACH, Layout

_FAST = {"reassoc", "contract", "nsz", "nnan"}


class Heads(NamedTuple):
    """Each layer is [outputs, inputs + 1], with its bias last."""

    summary: np.ndarray
    text: np.ndarray
    vector: np.ndarray
    clause: np.ndarray
    stock: np.ndarray
    mention: np.ndarray
    figure: np.ndarray
    category: np.ndarray
    owner: np.ndarray
    pair: np.ndarray


class Tables(NamedTuple):
    """Each has a row for a token, or for a value of a pair's feature."""

    bag: np.ndarray
    features: np.ndarray
    word_cues: np.ndarray
    place_cues: np.ndarray


@njit(cache=True, nogil=True, fastmath=_FAST)
def run_heads(
    ids: np.ndarray, forward: np.ndarray, backward: np.ndarray, layout: Layout, heads: Heads, tables: Tables
) -> tuple:
    """The probabilities of the texts, mentions, pairs and categories, and the sentence vectors."""
    starts, clauses, stocks, figures = layout.starts, layout.clauses, layout.stocks, layout.figures
    posts, state, head = len(starts) - 1, 2 * forward.shape[1], len(heads.stock)
    pooled, whole = _pooled(forward, backward, starts, clauses)
    summary = _relu(_linear(heads.summary, whole))
    vectors = _linear(heads.vector, summary)

    # A clause's context is the clause before, itself and the summary. Only those with a stock need one.
    around = np.empty((len(stocks), 2 * state + summary.shape[1]), np.float32)
    contexts, context_of = 0, np.empty(len(stocks), np.int64)
    at_stocks = np.empty((len(stocks), state), np.float32)
    at_figures = np.empty((len(figures), state + summary.shape[1]), np.float32)
    figures_in_post = np.empty(len(stocks), np.int64)
    for post in range(posts):
        first, end = clauses[starts[post, 0]], clauses[starts[post + 1, 0]]
        for token in range(first, end):
            _add(vectors[post], tables.bag[ids[token]], np.float32(1 / (end - first)))
        _normalise(vectors[post])
        for stock in range(starts[post, 1], starts[post + 1, 1]):
            token, clause = stocks[stock, 0], stocks[stock, 1]
            if not stock or clause != stocks[stock - 1, 1]:
                before = pooled[clause - 1 if clause > starts[post, 0] else -1]
                _join(around[contexts], before, pooled[clause], summary[post])
                contexts += 1
            context_of[stock], figures_in_post[stock] = contexts - 1, starts[post + 1, 2] - starts[post, 2]
            _join(at_stocks[stock], forward[token], backward[token], summary[post, :0])
        for figure in range(starts[post, 2], starts[post + 1, 2]):
            _join(at_figures[figure], forward[figures[figure]], backward[figures[figure]], summary[post])

    context, mixed = _linear(heads.clause, around[:contexts]), _linear(heads.stock, at_stocks)
    for stock in range(len(stocks)):
        _add(mixed[stock], context[context_of[stock]], np.float32(1))
    votes = _linear(heads.mention, _relu(mixed))
    mentions, occurrences = np.zeros((starts[-1, 3], votes.shape[1]), np.float32), np.zeros(starts[-1, 3])
    for stock in range(len(stocks)):
        occurrences[stocks[stock, 2]] += 1
    for stock in range(len(stocks)):
        _add(mentions[stocks[stock, 2]], votes[stock], np.float32(1 / occurrences[stocks[stock, 2]]))

    categories = _linear(heads.category, _relu(_linear(heads.figure[:head], at_figures)))
    owners, owner_of = 0, np.empty(len(stocks), np.int64)
    for stock in range(len(stocks)):  # keep those that share a post with a figure
        if figures_in_post[stock]:
            _join(at_stocks[owners], at_stocks[stock], summary[0, :0], summary[0, :0])
            owner_of[stock], owners = owners, owners + 1
    as_owner, as_figure = _linear(heads.owner, at_stocks[:owners]), _linear(heads.figure[head:], at_figures)
    joined = np.zeros((len(layout.pairs), head), np.float32)
    for pair in range(len(joined)):
        _add(joined[pair], as_owner[owner_of[layout.pairs[pair, 0]]], np.float32(1))
        _add(joined[pair], as_figure[layout.pairs[pair, 1]], np.float32(1))
        for row in layout.features[pair]:
            _add(joined[pair], tables.features[row], np.float32(1))
    pairs = _linear(heads.pair, _relu(joined)).ravel()
    _add_cues(pairs, ids, layout, tables)
    for pair in range(len(pairs)):
        pairs[pair] = 1 / (1 + np.exp(-pairs[pair]))
    return _softmax(_linear(heads.text, summary)), _softmax(mentions), pairs, _softmax(categories), vectors


@njit(cache=True, fastmath=False)
def _add_cues(logits: np.ndarray, ids: np.ndarray, layout: Layout, tables: Tables) -> None:
    starts = layout.starts
    for post in range(len(starts) - 1):
        first, end, of_post = layout.clauses[starts[post, 0]], layout.clauses[starts[post + 1, 0]], 0.0
        if starts[post, 4] < starts[post + 1, 4]:
            for token in range(first, end):
                of_post += tables.word_cues[ids[token], 0]
        for pair in range(starts[post, 4], starts[post + 1, 4]):
            at, total = layout.figures[layout.pairs[pair, 1]], of_post / np.sqrt(end - first)
            for token in range(max(at - REACH, first), min(at + REACH + 1, end)):
                total += tables.word_cues[ids[token], 1 + REACH + token - at]
            for row in layout.features[pair]:
                total += tables.place_cues[row]
            logits[pair] += total


@njit(cache=True, fastmath=_FAST)
def _pooled(
    forward: np.ndarray, backward: np.ndarray, starts: np.ndarray, clauses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each clause's peaks and then a row of zeros; and each post's peaks and means."""
    hidden = forward.shape[1]
    pooled = np.full((len(clauses), 2 * hidden), -1, np.float32)
    whole = np.zeros((len(starts) - 1, 4 * hidden), np.float32)
    pooled[-1], whole[:, : 2 * hidden] = 0, -1
    for post in range(len(whole)):
        share = np.float32(1 / (clauses[starts[post + 1, 0]] - clauses[starts[post, 0]]))
        for clause in range(starts[post, 0], starts[post + 1, 0]):
            for side, states in enumerate((forward, backward)):
                peak, mean = pooled[clause, side * hidden :], whole[post, (2 + side) * hidden :]
                for token in range(clauses[clause], clauses[clause + 1]):
                    for unit in range(hidden):
                        peak[unit] = max(peak[unit], states[token, unit])
                        mean[unit] += share * states[token, unit]
            for unit in range(2 * hidden):
                whole[post, unit] = max(whole[post, unit], pooled[clause, unit])
    return pooled, whole


@njit(cache=True, fastmath=_FAST)
def _linear(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Four rows by four outputs share their loads. A short tile repeats its last row, so that every sum
    takes the same steps wherever it stands, which BLAS does not promise."""
    inputs, out = x.shape[1], np.empty((len(x), len(layer)), np.float32)
    for a in range(0, len(x), 4):
        b, c, d = min(a + 1, len(x) - 1), min(a + 2, len(x) - 1), min(a + 3, len(x) - 1)
        for i in range(0, len(layer), 4):
            j, k, m = min(i + 1, len(layer) - 1), min(i + 2, len(layer) - 1), min(i + 3, len(layer) - 1)
            of_a = of_b = of_c = of_d = (np.float32(0), np.float32(0), np.float32(0), np.float32(0))
            for column in range(inputs):
                weights = layer[i, column], layer[j, column], layer[k, column], layer[m, column]
                of_a, of_b = _plus(of_a, x[a, column], weights), _plus(of_b, x[b, column], weights)
                of_c, of_d = _plus(of_c, x[c, column], weights), _plus(of_d, x[d, column], weights)
            for row, sums in ((a, of_a), (b, of_b), (c, of_c), (d, of_d)):
                out[row, i], out[row, j], out[row, k], out[row, m] = sums
    for row in range(len(x)):
        for output in range(len(layer)):
            out[row, output] += layer[output, inputs]
    return out


@njit(inline="always")
def _plus(sums: tuple, x: np.float32, weights: tuple) -> tuple:
    return (
        sums[0] + x * weights[0],
        sums[1] + x * weights[1],
        sums[2] + x * weights[2],
        sums[3] + x * weights[3],
    )


@njit(cache=True)
def _join(out: np.ndarray, *parts: np.ndarray) -> None:
    for part in parts:
        for unit in range(len(part)):
            out[unit] = part[unit]
        out = out[len(part) :]


@njit(inline="always")
def _add(total: np.ndarray, x: np.ndarray, weight: np.float32) -> None:
    for unit in range(len(total)):
        total[unit] += weight * x[unit]


@njit(cache=True, fastmath=_FAST)
def _relu(x: np.ndarray) -> np.ndarray:
    for row in range(len(x)):
        for unit in range(x.shape[1]):
            x[row, unit] = max(x[row, unit], np.float32(0))
    return x


@njit(inline="always")
def _normalise(x: np.ndarray) -> None:
    squares = np.float32(1e-12)
    for unit in range(len(x)):
        squares += x[unit] * x[unit]
    for unit in range(len(x)):
        x[unit] /= np.sqrt(squares)


@njit(cache=True, fastmath=False)  # or it inherits its caller's, and rounds differently once cached
def _softmax(rows: np.ndarray) -> np.ndarray:
    for x in rows:
        top, total = x.max(), np.float32(0)
        for unit in range(len(x)):
            x[unit] = np.exp(x[unit] - top)
            total += x[unit]
        for unit in range(len(x)):
            x[unit] /= total
    return rows
