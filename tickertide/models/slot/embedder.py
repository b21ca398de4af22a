"""SLOT's tweet embedder: a BiLSTM's state at a masked stock, in the same space as the stocks' embeddings."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from tickertide.errors import ModelError
from tickertide.kernels.lstm import Lstm, fold_table
from tickertide.models.slot.masking import SlotTokenizer, masked_passes
from tickertide.models.spans import Span

WEIGHTS, PIECES, NAMES = "embedder.safetensors", "embedder.sentencepiece", "embedder.json"


class Names(msgspec.Struct):
    symbols: list[str]  # the rows of `stocks`
    whole: list[str]  # the symbols and handles that have a token of their own


class Embedder:
    """`folder` is a model's `slot` part. `stocks` [S, d] holds the learned embeddings of `symbols`."""

    def __init__(self, folder: Path, device: str = "cpu") -> None:
        try:
            names = msgspec.json.decode((folder / NAMES).read_bytes(), type=Names)
            weights = load((folder / WEIGHTS).read_bytes())
            self._tokenizer = SlotTokenizer((folder / PIECES).read_bytes(), names.whole)
        except (OSError, RuntimeError, msgspec.DecodeError, SafetensorError) as error:
            raise ModelError(f"{folder} holds no usable tweet embedder ({error}): copy it again") from None
        self.symbols = names.symbols
        self.stocks: np.ndarray = weights["stocks"]
        self._directions = [_direction(weights, f"directions.{index}.", device) for index in range(2)]

    def embed(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]], targets: Sequence[Sequence[str]]
    ) -> np.ndarray:
        """Float32 [mentions, d]: one row for each target of each text, with all that symbol's spans masked.

        A row depends on its own text alone. A target with no span is masked as if it opened the text.
        """
        batch = self._tokenizer.encode(texts, spans, targets)
        embeddings = np.empty((len(batch.targets), 2, self._directions[0].hidden), np.float32)
        for index, lstm in enumerate(self._directions):
            passes = masked_passes(batch, backward=bool(index))
            embeddings[passes.mentions, index] = lstm.side_states(passes.tokens, passes.offsets, passes.side)
        return embeddings.reshape(-1, self.stocks.shape[1])


def _direction(weights: dict[str, np.ndarray], prefix: str, device: str) -> Lstm:
    inputs = (weights[prefix + name] for name in ("weight_ih_l0", "bias_ih_l0", "bias_hh_l0"))
    return Lstm(fold_table(weights["tokens.weight"], *inputs), weights[prefix + "weight_hh_l0"], device)
