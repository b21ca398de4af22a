"""The LSTM on the CPU: a register-blocked matrix product with the gates fused in, as generic LLVM vectors.

A tile is one step of up to ROWS sequences for LANES hidden units. Its 4 x ROWS gate vectors stay in
registers from the first multiply to the new state. Every row does the same operations in the same order
whatever the tile's height, which is what makes a sequence's result independent of its batch.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from tickertide.kernels.cache import njit


def _tile_shape() -> tuple[int, int]:
    """Floats a vector, and the most rows that fit the registers, on the processor numba compiles for."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features.split(","):
        return 16, 6
    if "+avx" in features.split(","):
        return 8, 3
    return (4, 5) if triple.startswith(("aarch64", "arm64")) else (4, 2)


LANES, ROWS = _tile_shape()
GROUP = 4 * ROWS  # sequences that step together, and so share each panel of weights while it is in L1
LINE = 64

# A plan row holds the addresses that one sequence reads and writes in one step.
TABLE, HIDDEN_IN, HIDDEN_OUT, CELL_IN, CELL_OUT = range(5)
PLAN_WIDTH = 5

# Weights are stored times these, so that a gate's sum is the power of 2 that its sigmoid or tanh needs.
_GATE_SCALES = -math.log2(math.e) * np.array([1, 1, 2, 1], np.float32)
# 2^x on [-0.5, 0.5] to 2e-7 of its value, highest power first.
_EXP2 = (0.0013400432, 0.0096760367, 0.0555032715, 0.2402210683, 0.6931471825, 1.0)
_SATURATED = 40.0
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's lowest bits

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR, _INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)


class _TileWriter:
    """Writes one tile's LLVM instructions."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def tile(self, rows: int, plan: ir.Value, panel: ir.Value, depth: ir.Value, unit: ir.Value) -> None:
        """Step `rows` plan rows for the units from `unit`, given their weights `panel` [depth, 4, LANES]."""
        b = self.builder
        plan = b.inttoptr(plan, _INT64.as_pointer())

        def planned(row: int, field: int, offset: ir.Value) -> ir.Value:
            address = b.load(b.gep(plan, [_INT64(row * PLAN_WIDTH + field)]))
            return b.gep(b.inttoptr(address, _FLOAT.as_pointer()), [offset])

        # The table and the output are far away in memory, and not needed until the product is done.
        first_gate = b.mul(unit, _INT64(4))
        for row in range(rows):
            for offset in range(0, 4 * LANES, LINE // 4):
                self.prefetch(planned(row, TABLE, b.add(first_gate, _INT64(offset))))
            self.prefetch(planned(row, HIDDEN_OUT, unit))

        sums = self.product([planned(row, HIDDEN_IN, _INT64(0)) for row in range(rows)], panel, depth)
        # All rows finish each stage before any starts the next, so that their long chains overlap.
        cells, outputs = [], []
        for row in range(rows):
            table = planned(row, TABLE, first_gate)
            i, f, g, o = (b.fadd(b.load(sums[row][gate]), self.load(table, gate)) for gate in range(4))
            kept = b.fdiv(self.load(planned(row, CELL_IN, unit)), b.fadd(self.exp2(f), _splat(1)))
            cells.append(b.fadd(kept, self.gated_tanh(i, g)))
            outputs.append(o)
        for row, (cell, o) in enumerate(zip(cells, outputs, strict=True)):
            hidden = self.gated_tanh(o, b.fmul(cell, _splat(_GATE_SCALES[2])))
            self.store(cell, planned(row, CELL_OUT, unit))
            self.store(hidden, planned(row, HIDDEN_OUT, unit))

    def product(self, states: list[ir.Value], panel: ir.Value, depth: ir.Value) -> list[list[ir.Value]]:
        """Variables [rows][4] that hold each state times the panel."""
        b = self.builder
        panel = b.inttoptr(panel, _FLOAT.as_pointer())
        sums = [[cgutils.alloca_once_value(b, _splat(0)) for _ in range(4)] for _ in states]
        with cgutils.for_range(b, depth) as loop:
            line = b.gep(panel, [b.mul(loop.index, _INT64(4 * LANES))])
            # Whichever are fewer, states or gates, stay in registers while the others pass through one.
            pairs = [(row, gate) for row in range(len(states)) for gate in range(4)]
            values, weights = {}, {}
            for row, gate in pairs if len(states) > 4 else sorted(pairs, key=lambda pair: pair[1]):
                if row not in values:
                    values[row] = self.broadcast(b.load(b.gep(states[row], [loop.index])))
                if gate not in weights:
                    weights[gate] = self.load(line, gate)
                total = sums[row][gate]
                b.store(self.multiply_add(values[row], weights[gate], b.load(total)), total)
        return sums

    def gated_tanh(self, gate: ir.Value, value: ir.Value) -> ir.Value:
        """sigmoid(gate) * tanh(value), both already scaled, with one division."""
        b = self.builder
        power = self.exp2(value)
        below = b.fadd(power, _splat(1))
        return b.fdiv(b.fsub(_splat(1), power), self.multiply_add(self.exp2(gate), below, below))

    def exp2(self, x: ir.Value) -> ir.Value:
        b = self.builder
        x = b.select(b.fcmp_ordered("<", x, _splat(_SATURATED)), x, _splat(_SATURATED))
        x = b.select(b.fcmp_ordered(">", x, _splat(-_SATURATED)), x, _splat(-_SATURATED))
        rounded = b.fadd(x, _splat(_ROUNDER))
        fraction = b.fsub(x, b.fsub(rounded, _splat(_ROUNDER)))
        power = _splat(_EXP2[0])
        for coefficient in _EXP2[1:]:
            power = self.multiply_add(power, fraction, _splat(coefficient))
        exponent = b.shl(b.bitcast(rounded, _INTEGERS), _INTEGERS([23] * LANES))
        return b.bitcast(b.add(b.bitcast(power, _INTEGERS), exponent), _VECTOR)

    def multiply_add(self, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
        return self.call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, x, y, z)

    def broadcast(self, scalar: ir.Value) -> ir.Value:
        first = self.builder.insert_element(_splat(0), scalar, _INT32(0))
        return self.builder.shuffle_vector(first, first, _INTEGERS(None))

    def prefetch(self, floats: ir.Value) -> None:
        self.call("llvm.prefetch.p0", ir.VoidType(), floats, _INT32(0), _INT32(3), _INT32(1))

    def load(self, floats: ir.Value, vector: int = 0) -> ir.Value:
        b = self.builder
        return b.load(b.bitcast(b.gep(floats, [_INT64(vector * LANES)]), _VECTOR.as_pointer()), align=4)

    def store(self, vector: ir.Value, floats: ir.Value) -> None:
        self.builder.store(vector, self.builder.bitcast(floats, _VECTOR.as_pointer()), align=4)

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def _splat(value: float) -> ir.Constant:
    return _VECTOR([float(value)] * LANES)


def _define_tile(_: Any, rows: Any, plan: Any, panel: Any, depth: Any, unit: Any) -> Any:
    def generate(_: Any, builder: ir.IRBuilder, __: Any, arguments: list[ir.Value]) -> None:
        for height in range(ROWS, 0, -1):
            with builder.if_then(builder.icmp_signed("==", arguments[0], _INT64(height))):
                _TileWriter(builder).tile(height, *arguments[1:])

    return types.void(*[types.int64] * 5), generate


_tile: Any = intrinsic(_define_tile)


@njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    table: np.ndarray,
    panels: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    reverse: bool,
    plan: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """`order` lists the sequences longest first, so a group's live ones are always its first."""
    count, hidden = panels.shape[:2]
    size = 4 * hidden
    table_at, panels_at = np.int64(table.ctypes.data), np.int64(panels.ctypes.data)
    plan_at, out_at = np.int64(plan.ctypes.data), np.int64(out.ctypes.data)
    # Scratch is a row of zeros, a row for what side steps discard, then a cell and two states a sequence.
    zeros = (np.int64(scratch.ctypes.data) + LINE - 1) // LINE * LINE
    discard = zeros + size
    for first in range(0, len(order), GROUP):
        live = min(GROUP, len(order) - first)
        step = 0
        while True:
            while live and offsets[order[first + live - 1] + 1] - offsets[order[first + live - 1]] <= step:
                live -= 1
            if not live:
                break
            for lane in range(live):
                sequence = order[first + lane]
                at = offsets[sequence + 1] - 1 - step if reverse else offsets[sequence] + step
                if not step:
                    plan[lane, HIDDEN_IN] = plan[lane, CELL_IN] = zeros
                elif plan[lane, CELL_OUT] != discard:
                    plan[lane, HIDDEN_IN] = plan[lane, HIDDEN_OUT]
                    plan[lane, CELL_IN] = plan[lane, CELL_OUT]
                cell = zeros + (2 + 3 * lane) * size
                plan[lane, TABLE] = table_at + tokens[at] * 4 * size
                plan[lane, CELL_OUT] = cell
                if not len(rows):
                    plan[lane, HIDDEN_OUT] = out_at + at * size
                elif rows[at] >= 0:
                    plan[lane, HIDDEN_OUT] = out_at + rows[at] * size
                    plan[lane, CELL_OUT] = discard
                else:
                    plan[lane, HIDDEN_OUT] = cell + (
                        2 * size if plan[lane, HIDDEN_IN] == cell + size else size
                    )
            depth = hidden if step else 0
            for turn in range(count):
                # Back and forth, so that a step starts with the panels that are still in cache.
                panel = count - 1 - turn if step & 1 else turn
                weights = panels_at + panel * 4 * LANES * size
                for lane in range(0, live, ROWS):
                    _tile(
                        min(ROWS, live - lane), plan_at + lane * PLAN_WIDTH * 8, weights, depth, panel * LANES
                    )
            step += 1


class CpuScanner:
    """Holds the weights in the order that tiles read them."""

    def __init__(self, table: np.ndarray, recurrent: np.ndarray) -> None:
        hidden = recurrent.shape[1]
        count = hidden // LANES
        scales = _GATE_SCALES[:, None]
        self._table = _aligned(len(table), count, 4, LANES)
        np.multiply(table.reshape(-1, 4, count, LANES).transpose(0, 2, 1, 3), scales, out=self._table)
        self._panels = _aligned(count, hidden, 4, LANES)
        np.multiply(
            recurrent.reshape(4, count, LANES, hidden).transpose(1, 3, 0, 2), scales, out=self._panels
        )

    def scan(
        self, tokens: np.ndarray, offsets: np.ndarray, rows: np.ndarray, outputs: int, reverse: bool
    ) -> np.ndarray:
        hidden = self._panels.shape[1]
        order = (offsets[:-1] - offsets[1:]).argsort()
        plan = np.empty((GROUP, PLAN_WIDTH), np.int64)
        scratch = np.zeros((3 + 3 * min(GROUP, len(order)), hidden), np.float32)
        out = _aligned(outputs, hidden)
        _scan(self._table, self._panels, tokens, offsets, order, rows, reverse, plan, scratch, out)
        return out


def _aligned(*shape: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + LINE // 4, np.float32)
    start = -memory.ctypes.data % LINE // 4
    return memory[start : start + size].reshape(shape)
