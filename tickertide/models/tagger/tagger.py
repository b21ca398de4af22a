"""Runs the one-pass tagger with numpy and numba alone. `network.py` is the same model in PyTorch.

Every sum runs over one post in a fixed order, so a post's result does not depend on its batch.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from tickertide.errors import ModelError
from tickertide.kernels.lstm import Lstm, fold_table
from tickertide.models.tagger.heads import Heads, Tables, run_heads
from tickertide.models.tagger.layout import lay_out
from tickertide.models.tagger.passages import Attachments, Passage, Sentiments
from tickertide.models.tagger.tokens import TaggerTokenizer
from tickertide.models.words import TOKENS_A_CHARACTER

WEIGHTS_FILE, PIECES_FILE = "weights.safetensors", "pieces.model"
VECTOR_SIZE = 64

# A row is a token, or a stock paired with a numeral, and takes up to 1 KB. On the CPU a pass holds about 256
# tweets, few enough for their states to stay in cache.
_ROWS_A_PASS, _ON_A_GPU = 1 << 16, 1 << 20
_ROWS_A_POST = 16  # for its summary and vector


class Reading(NamedTuple):
    sentiments: Sentiments
    attachments: Attachments
    vectors: np.ndarray  # float32 [posts, VECTOR_SIZE], unit length


class Tagger:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        try:
            self._tokenizer = TaggerTokenizer((folder / PIECES_FILE).read_bytes())
            weights = {name: w.astype(np.float32) for name, w in load_file(folder / WEIGHTS_FILE).items()}
            self._forward, self._backward = (_direction(weights, end, device) for end in ("l0", "l0_reverse"))
            self._heads = Heads(*(_layer(weights, name) for name in Heads._fields))
            names = "bag.weight", "features.weight", "word_cues", "place_cues"
            self._tables = Tables(*(weights[name] for name in names))
            sizes = {len(self._tables.bag), len(self._tables.word_cues), self._forward.vocabulary}
            if sizes != {len(self._tokenizer.kinds)}:
                raise ValueError("its weights and its vocabulary differ in size")
        except (OSError, RuntimeError, SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"{folder} is not a tagger that this tickertide can run: {error}") from None
        self._rows_a_pass = _ROWS_A_PASS if device == "cpu" else _ON_A_GPU

    def passes(self, posts: Sequence[Passage]) -> Iterator[slice]:
        """Stretches of `posts` that can be read at once in little memory. There is at least one."""
        start = rows = 0
        for at, (text, spans, figures) in enumerate(posts):
            most = _ROWS_A_POST + TOKENS_A_CHARACTER * len(text) + (len(spans) + 3) * (len(figures) + 1)
            if rows and rows + most > self._rows_a_pass:
                yield slice(start, at)
                start, rows = at, 0
            rows += most
        yield slice(start, len(posts))

    def read(self, posts: Sequence[Passage]) -> Reading:
        passes = [self._pass(posts[some]) for some in self.passes(posts)]
        outputs = passes[0] if len(passes) == 1 else map(np.concatenate, zip(*passes, strict=True))
        texts, mentions, pairs, categories, vectors = outputs
        return Reading(Sentiments(texts, mentions), Attachments(pairs, categories), vectors)

    def sentiments(self, posts: Sequence[Passage]) -> Sentiments:
        return self.read(posts).sentiments

    def attachments(self, posts: Sequence[Passage]) -> Attachments:
        return self.read(posts).attachments

    def _pass(self, posts: Sequence[Passage]) -> tuple[np.ndarray, ...]:
        tokens = self._tokenizer(posts)
        forward = self._forward.states(tokens.ids, tokens.offsets)
        backward = self._backward.states(tokens.ids, tokens.offsets, reverse=True)
        layout = lay_out(tokens, self._tokenizer.kinds)
        return run_heads(tokens.ids, forward, backward, layout, self._heads, self._tables)


def _direction(weights: dict[str, np.ndarray], end: str, device: str) -> Lstm:
    inputs = (weights[f"lstm.{name}_{end}"] for name in ("weight_ih", "bias_ih", "bias_hh"))
    return Lstm(fold_table(weights["embedding.weight"], *inputs), weights[f"lstm.weight_hh_{end}"], device)


def _layer(weights: dict[str, np.ndarray], name: str) -> np.ndarray:
    return np.column_stack([weights[f"{name}.weight"], weights[f"{name}.bias"]])
