"""Runs the one-pass tagger with numpy and numba alone. `tagger_network.py` is the same model in PyTorch.

Every sum runs over one post in a fixed order, so a post's result does not depend on its batch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tickertide.errors import ModelError
from tickertide.kernels.lstm import Lstm, fold_table
from tickertide.models.posts import Attachments, Post, Sentiments
from tickertide.models.tagger_layout import Layout, lay_out
from tickertide.models.tagger_tokens import Tokenizer

WEIGHTS_FILE, PIECES_FILE = "weights.safetensors", "pieces.model"
VECTOR_SIZE = 64

_POSTS_A_PASS = {"cpu": 256, "cuda": 4096}  # on the CPU, few enough for their states to stay in cache
_FAST = {"reassoc", "contract", "nsz", "nnan"}


class Reading(NamedTuple):
    sentiments: Sentiments
    attachments: Attachments
    vectors: np.ndarray  # float32 [posts, VECTOR_SIZE], unit length


class _Heads(NamedTuple):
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


class Tagger:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        try:
            self._tokenizer = Tokenizer((folder / PIECES_FILE).read_bytes())
            weights = {name: w.astype(np.float32) for name, w in load_file(folder / WEIGHTS_FILE).items()}
            self._forward, self._backward = (_direction(weights, end, device) for end in ("l0", "l0_reverse"))
            self._heads = _Heads(*(_layer(weights, name) for name in _Heads._fields))
            self._bag, self._features = weights["bag.weight"], weights["features.weight"]
            if not len(self._bag) == self._forward.vocabulary == len(self._tokenizer.kinds):
                raise ValueError("its weights and its vocabulary differ in size")
        except (OSError, RuntimeError, SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"{folder} is not a tagger that this tickertide can run: {error}") from None
        self._posts_a_pass = _POSTS_A_PASS[device]

    def read(self, posts: Sequence[Post]) -> Reading:
        step = self._posts_a_pass
        passes = [self._pass(posts[at : at + step]) for at in range(0, len(posts) or 1, step)]
        outputs = passes[0] if len(passes) == 1 else map(np.concatenate, zip(*passes, strict=True))
        texts, mentions, pairs, categories, vectors = outputs
        return Reading(Sentiments(texts, mentions), Attachments(pairs, categories), vectors)

    def sentiments(self, posts: Sequence[Post]) -> Sentiments:
        return self.read(posts).sentiments

    def attachments(self, posts: Sequence[Post]) -> Attachments:
        return self.read(posts).attachments

    def _pass(self, posts: Sequence[Post]) -> tuple[np.ndarray, ...]:
        tokens = self._tokenizer(posts)
        forward = self._forward.states(tokens.ids, tokens.offsets)
        backward = self._backward.states(tokens.ids, tokens.offsets, reverse=True)
        layout = lay_out(tokens, self._tokenizer.kinds)
        return _read(tokens.ids, forward, backward, layout, self._heads, self._bag, self._features)


def _direction(weights: dict[str, np.ndarray], end: str, device: str) -> Lstm:
    inputs = (weights[f"lstm.{name}_{end}"] for name in ("weight_ih", "bias_ih", "bias_hh"))
    return Lstm(fold_table(weights["embedding.weight"], *inputs), weights[f"lstm.weight_hh_{end}"], device)


def _layer(weights: dict[str, np.ndarray], name: str) -> np.ndarray:
    return np.column_stack([weights[f"{name}.weight"], weights[f"{name}.bias"]])


@njit(cache=True, nogil=True, fastmath=_FAST)
def _read(
    ids: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    layout: Layout,
    heads: _Heads,
    bag: np.ndarray,
    features: np.ndarray,
) -> tuple:
    starts, clauses, stocks = layout.starts, layout.clauses, layout.stocks
    posts, hidden, head = len(starts) - 1, forward.shape[1], len(heads.stock)
    state = 2 * hidden
    texts = np.empty((posts, len(heads.text)), np.float32)
    mentions = np.zeros((starts[-1, 3], len(heads.mention)), np.float32)
    occurrences = np.zeros(len(mentions), np.float32)
    pairs = np.empty(len(layout.pairs), np.float32)
    categories = np.empty((len(layout.figures), len(heads.category)), np.float32)
    vectors = np.empty((posts, len(heads.vector)), np.float32)

    pooled = np.empty((len(clauses), state), np.float32)
    as_owner = np.empty((len(stocks), head), np.float32)
    as_figure = np.empty((len(categories), 2 * head), np.float32)
    whole = np.empty(2 * state, np.float32)
    peaks, means = whole[:state], whole[state:]
    around = np.empty(2 * state + len(heads.summary), np.float32)  # clause before, own clause, summary
    summary, here = around[2 * state :], around[state : 2 * state]
    at_token = np.empty(state, np.float32)
    context, mixed, vote = np.empty(head, np.float32), np.empty(head, np.float32), np.empty(3, np.float32)

    for post in range(posts):
        clause_0, stock_0, figure_0, _, pair_0 = starts[post]
        clause_1, stock_1, figure_1, _, pair_1 = starts[post + 1]

        peaks[:], means[:] = -1, 0
        for clause in range(clause_0, clause_1):
            peak = pooled[clause]
            peak[:] = -1
            for token in range(clauses[clause], clauses[clause + 1]):
                _pool(forward[token], peak[:hidden], means[:hidden])
                _pool(backward[token], peak[hidden:], means[hidden:])
            for unit in range(state):
                peaks[unit] = max(peaks[unit], peak[unit])
        share = np.float32(1 / (clauses[clause_1] - clauses[clause_0]))
        _scale(means, share)
        _linear(heads.summary, whole, summary)
        _relu(summary)
        _linear(heads.text, summary, texts[post])
        _softmax(texts[post])

        vector = vectors[post]
        _linear(heads.vector, summary, vector)
        for token in range(clauses[clause_0], clauses[clause_1]):
            _add(vector, bag[ids[token]], share)
        _normalise(vector)

        for stock in range(stock_0, stock_1):
            token, clause, mention = stocks[stock]
            if stock == stock_0 or clause != stocks[stock - 1, 1]:
                for unit in range(state):
                    around[unit] = pooled[clause - 1, unit] if clause > clause_0 else 0
                    here[unit] = pooled[clause, unit]
                _linear(heads.clause, around, context)
            _join(forward[token], backward[token], at_token)
            _linear(heads.stock, at_token, mixed)
            _add(mixed, context, np.float32(1))
            _relu(mixed)
            _linear(heads.mention, mixed, vote)
            _add(mentions[mention], vote, np.float32(1))
            occurrences[mention] += 1
            if figure_1 > figure_0:
                _linear(heads.owner, at_token, as_owner[stock])

        for figure in range(figure_0, figure_1):
            token = layout.figures[figure]
            _join(forward[token], backward[token], here)
            _linear(heads.figure, around[state:], as_figure[figure])
            _relu(as_figure[figure, :head])
            _linear(heads.category, as_figure[figure, :head], categories[figure])
            _softmax(categories[figure])

        for pair in range(pair_0, pair_1):
            stock, figure = layout.pairs[pair]
            for unit in range(head):
                mixed[unit] = as_owner[stock, unit] + as_figure[figure, head + unit]
            for row in layout.features[pair]:
                _add(mixed, features[row], np.float32(1))
            _relu(mixed)
            _linear(heads.pair, mixed, vote[:1])
            pairs[pair] = 1 / (1 + np.exp(-vote[0]))

    for mention in range(len(mentions)):
        _scale(mentions[mention], np.float32(1) / occurrences[mention])
        _softmax(mentions[mention])
    return texts, mentions, pairs, categories, vectors


@njit(cache=True, fastmath=_FAST)
def _linear(layer: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Four rows at a time share their loads of `x`."""
    inputs, last = len(x), len(out) - 1
    for row in range(0, len(out), 4):
        r1, r2, r3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        s0 = s1 = s2 = s3 = np.float32(0)
        for column in range(inputs):
            s0 += layer[row, column] * x[column]
            s1 += layer[r1, column] * x[column]
            s2 += layer[r2, column] * x[column]
            s3 += layer[r3, column] * x[column]
        out[r3], out[r2] = s3 + layer[r3, inputs], s2 + layer[r2, inputs]
        out[r1], out[row] = s1 + layer[r1, inputs], s0 + layer[row, inputs]


@njit(inline="always")
def _pool(state: np.ndarray, peak: np.ndarray, total: np.ndarray) -> None:
    for unit in range(len(state)):
        peak[unit] = max(peak[unit], state[unit])
        total[unit] += state[unit]


@njit(inline="always")
def _join(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for unit in range(len(left)):
        out[unit], out[len(left) + unit] = left[unit], right[unit]


@njit(inline="always")
def _add(total: np.ndarray, x: np.ndarray, weight: np.float32) -> None:
    for unit in range(len(total)):
        total[unit] += weight * x[unit]


@njit(inline="always")
def _scale(x: np.ndarray, factor: np.float32) -> None:
    for unit in range(len(x)):
        x[unit] *= factor


@njit(inline="always")
def _relu(x: np.ndarray) -> None:
    for unit in range(len(x)):
        x[unit] = max(x[unit], np.float32(0))


@njit(inline="always")
def _normalise(x: np.ndarray) -> None:
    squares = np.float32(1e-12)
    for unit in range(len(x)):
        squares += x[unit] * x[unit]
    _scale(x, np.float32(1) / np.sqrt(squares))


@njit(inline="always")
def _softmax(x: np.ndarray) -> None:
    top, total = x.max(), np.float32(0)
    for unit in range(len(x)):
        x[unit] = np.exp(x[unit] - top)
        total += x[unit]
    _scale(x, np.float32(1) / total)
