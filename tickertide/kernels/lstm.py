"""One direction of an LSTM over ragged token sequences, numpy in and out, on the CPU or a GPU.

    i, f, g, o = table[token] + recurrent @ h
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)

A sequence's states are the same, bit for bit, whatever else is in its batch.
"""

from typing import Protocol

import numpy as np


def fold_table(
    embedding: np.ndarray, weight_ih: np.ndarray, bias_ih: np.ndarray, bias_hh: np.ndarray
) -> np.ndarray:
    """Each token's share of the gates, [vocabulary, 4H], from its embedding and `nn.LSTM`'s parameters.

    In float32, the last bits would depend on how many threads BLAS has.
    """
    weights, bias = weight_ih.astype(np.float64).T, bias_ih.astype(np.float64) + bias_hh
    table = np.empty((len(embedding), len(weight_ih)), np.float32)
    for start in range(0, len(table), 1024):
        table[start : start + 1024] = embedding[start : start + 1024].astype(np.float64) @ weights + bias
    return table


class _Scanner(Protocol):
    def scan(
        self, tokens: np.ndarray, offsets: np.ndarray, rows: np.ndarray, outputs: int, reverse: bool
    ) -> np.ndarray:
        """States [outputs, H]. With empty `rows`, every token's; else those of the side steps, where
        `rows` [T] holds a side step's place in the result and -1 for an ordinary step."""


class Lstm:
    """`table` is [vocabulary, 4H] from `fold_table`, and `recurrent` is `nn.LSTM`'s `weight_hh` [4H, H].

    Threads may share one instance.
    """

    def __init__(self, table: np.ndarray, recurrent: np.ndarray, device: str = "cpu") -> None:
        self.vocabulary, self.hidden = len(table), recurrent.shape[-1]
        gates = 4 * self.hidden
        if self.hidden % 16 or table.shape[1:] != (gates,) or recurrent.shape != (gates, self.hidden):
            raise ValueError(
                "need table [vocabulary, 4H] and recurrent [4H, H] with H a multiple of 16, "
                f"got {table.shape} and {recurrent.shape}"
            )
        if not (np.isfinite(table).all() and np.isfinite(recurrent).all()):
            raise ValueError("the LSTM's weights hold NaN or infinity")
        self._scanner = _scanner(table, recurrent, device)

    def states(self, tokens: np.ndarray, offsets: np.ndarray, reverse: bool = False) -> np.ndarray:
        """The hidden state [T, H] at each of `tokens` [T]. Sequence b is `offsets[b]:offsets[b + 1]`."""
        tokens, offsets = self._checked(tokens, offsets)
        return self._scanner.scan(tokens, offsets, np.empty(0, np.int64), len(tokens), bool(reverse))

    def side_states(
        self, tokens: np.ndarray, offsets: np.ndarray, side: np.ndarray, reverse: bool = False
    ) -> np.ndarray:
        """The hidden states [side.sum(), H] at the tokens that `side` [T] marks, in the tokens' order.

        A side step is read and then forgotten: its sequence goes on from the state before it. One pass
        thus tells, for many places, what the state would be if another token stood there.
        """
        tokens, offsets = self._checked(tokens, offsets)
        if side.shape != tokens.shape:
            raise ValueError(f"side is {side.shape} and tokens are {tokens.shape}")
        (places,) = side.nonzero()
        rows = np.full(len(tokens), -1, np.int64)
        rows[places] = np.arange(len(places))
        return self._scanner.scan(tokens, offsets, rows, len(places), bool(reverse))

    def _checked(self, tokens: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernels turn both arrays into addresses unchecked."""
        tokens, offsets = np.ascontiguousarray(tokens, np.int32), np.ascontiguousarray(offsets, np.int64)
        if not len(offsets) or offsets[0] or offsets[-1] != len(tokens) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError(f"offsets must rise from 0 to the number of tokens, {len(tokens)}")
        if len(tokens) and tokens.view(np.uint32).max() >= self.vocabulary:
            raise ValueError(f"tokens must be from 0 to {self.vocabulary - 1}")
        return tokens, offsets


def _scanner(table: np.ndarray, recurrent: np.ndarray, device: str) -> _Scanner:
    """Imports late, so that the CPU needs no torch."""
    if device == "cpu":
        from tickertide.kernels.lstm_cpu import CpuScanner

        return CpuScanner(table, recurrent)
    from tickertide.kernels.lstm_triton import TritonScanner

    return TritonScanner(table, recurrent, device)
