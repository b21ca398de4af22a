"""The LSTM on a GPU: one launch, in which each program takes a tile of sequences through all their steps."""

# Triton reads annotations as its own types, so kernels have none but `constexpr`.
# mypy: allow-untyped-defs, allow-incomplete-defs

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

# B sequences, and K of a dot's depth. The tile never varies, so neither do a sequence's bits.
SCAN_TILE = {"BLOCK_B": 16, "BLOCK_K": 16}


@triton.jit(do_not_specialize=["sequences", "reverse"])
def scan_kernel(
    table,
    recurrent,
    tokens,
    offsets,
    order,
    rows,
    scratch,
    out,
    sequences,
    reverse,
    H: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_B: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """`table` [vocabulary, H, 4] and `recurrent` [H, H, 4] have a unit's gates side by side, so that one dot
    gives all four. `scratch` [programs * BLOCK_B, H] holds the state, which the dot reads in slices."""
    lane = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    unit, gate = tl.arange(0, BLOCK_H), tl.arange(0, 4 * BLOCK_H)
    sequence = tl.load(order + lane, lane < sequences, 0)
    start, end = tl.load(offsets + sequence), tl.load(offsets + sequence + 1)
    length = tl.where(lane < sequences, end - start, 0).to(tl.int32)
    origin = tl.where(reverse != 0, end - 1, start).to(tl.int32)
    state = scratch + lane[:, None] * H
    cell = tl.zeros([BLOCK_B, BLOCK_H], tl.float32)
    tl.store(state + unit, cell, unit < H)
    for step in range(tl.max(length, 0)):
        tl.debug_barrier()  # the state is written
        live = step < length
        at = origin + tl.where(reverse != 0, -step, step)
        token = tl.load(tokens + at, live, 0)
        gates = tl.load(table + token[:, None] * 4 * H + gate, gate < 4 * H, 0.0)
        for depth in range(0, H, BLOCK_K):
            k = depth + tl.arange(0, BLOCK_K)
            weights = tl.load(recurrent + k[:, None] * 4 * H + gate, gate < 4 * H, 0.0)
            gates = tl.dot(tl.load(state + k), weights, gates, input_precision="ieee")
        input_and_value, forget_and_output = tl.split(tl.reshape(gates, [BLOCK_B, BLOCK_H, 2, 2]))
        i, g = tl.split(input_and_value)
        f, o = tl.split(forget_and_output)
        new_cell = tl.sigmoid(f) * cell + tl.sigmoid(i) * _tanh(g)
        hidden = tl.sigmoid(o) * _tanh(new_cell)
        if rows is None:
            row, shown, carried = at.to(tl.int64), live, live
        else:
            row = tl.load(rows + at, live, -1)
            shown, carried = row >= 0, live & (row < 0)
        tl.store(out + row[:, None] * H + unit, hidden, shown[:, None] & (unit < H))
        cell = tl.where(carried[:, None], new_cell, cell)
        tl.debug_barrier()  # the old state is read
        tl.store(state + unit, hidden, carried[:, None] & (unit < H))


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


def scan_shape(hidden: int) -> dict[str, int]:
    return {"H": hidden, "BLOCK_H": triton.next_power_of_2(hidden)}


def scan_launch(hidden: int) -> dict[str, int]:
    return {
        "num_warps": min(16, max(2, triton.next_power_of_2(hidden) // 16)),
        "num_stages": 2,
        "enable_fp_fusion": True,
    }


class TritonScanner:
    def __init__(self, table: np.ndarray, recurrent: np.ndarray, device: str) -> None:
        self._device, self._hidden = device, recurrent.shape[1]
        self._table = self._upload(table.reshape(-1, 4, self._hidden).transpose(0, 2, 1)).float()
        self._recurrent = self._upload(recurrent.reshape(4, self._hidden, self._hidden).T).float()

    def scan(
        self, tokens: np.ndarray, offsets: np.ndarray, rows: np.ndarray, outputs: int, reverse: bool
    ) -> np.ndarray:
        if not outputs:
            return np.empty((0, self._hidden), np.float32)
        order = (offsets[:-1] - offsets[1:]).argsort()
        places = self._upload(rows) if len(rows) else None
        inputs = self._upload(tokens), self._upload(offsets), self._upload(order)
        return self.scan_tensors(*inputs, places, outputs, reverse).cpu().numpy()

    def scan_tensors(
        self, tokens: Tensor, offsets: Tensor, order: Tensor, rows: Tensor | None, outputs: int, reverse: bool
    ) -> Tensor:
        """`scan` without the copies to and from the device. `order` lists the sequences longest first."""
        programs = triton.cdiv(len(order), SCAN_TILE["BLOCK_B"])
        scratch = self._table.new_empty(programs * SCAN_TILE["BLOCK_B"], self._hidden)
        out = self._table.new_empty(outputs, self._hidden)
        settings = scan_shape(self._hidden) | SCAN_TILE | scan_launch(self._hidden)
        scan_kernel[(programs,)](
            self._table,
            self._recurrent,
            tokens,
            offsets,
            order,
            rows,
            scratch,
            out,
            len(order),
            int(reverse),
            **settings,
        )
        return out

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)
