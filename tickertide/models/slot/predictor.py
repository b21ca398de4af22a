"""SLOT's predictor (equations 2 to 4): several seeds of an attention LSTM, averaged and calibrated.

The same code runs on numpy's arrays, in the engine on the CPU, and on tensors, in training and on a GPU.
"""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from tickertide.errors import ModelError
from tickertide.kernels.arrays import Array, to_device, to_numpy

FEATURES = 11
INPUTS = 3 * FEATURES  # a stock's own features, the global trend and its local trend
LONGEST_WINDOW = 15
WEIGHTS, CONFIG = "predictor.safetensors", "predictor.json"
_CLIP = 6.0  # in standard deviations: no single wild day decides a score


class PredictorConfig(msgspec.Struct):
    """p_up = sigmoid(slope * score + intercept). Days through `trained_until` are in sample."""

    window: int = 10
    hidden: int = 16
    seeds: int = 5
    slope: float = 0.0
    intercept: float = 0.0
    trained_until: date = date.min


class Memory(NamedTuple):
    """The days before today, which stay fixed while today runs. K seeds, N stocks."""

    hidden: Array  # [K, H, N]
    cell: Array  # [K, H, N]
    weighted: Array  # [K, H, N]: equation 2 over those days, before it is divided by
    normaliser: Array  # [K, 1, N]

    def of(self, stocks: Array) -> "Memory":
        return Memory(*(one[:, :, stocks] for one in self))


class _Maths(NamedTuple):
    library: ModuleType
    sigmoid: Callable[[Array], Array]
    tanh: Callable[[Array], Array]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    y = np.tanh(0.5 * x)
    y += 1
    y *= 0.5
    return y


def _maths(array: Array) -> _Maths:
    if isinstance(array, np.ndarray):
        return _Maths(np, _sigmoid, np.tanh)
    import torch

    # On the CPU, its sigmoid is several times faster than its tanh.
    return _Maths(torch, torch.sigmoid, lambda x: 2 * torch.sigmoid(2 * x) - 1)


def initial_weights(config: PredictorConfig, seed: int) -> dict[str, np.ndarray]:
    """Each layer has a weight [K, inputs, outputs] and a bias [K, 1, outputs]. `scale` divides the inputs."""
    random, hidden = np.random.default_rng(seed), config.hidden
    weights = {"scale": np.ones(INPUTS)}
    for name, inputs, outputs in (
        ("mix", INPUTS, FEATURES),
        ("gates", FEATURES + hidden, 4 * hidden),
        ("transform", hidden, hidden),
        ("query", hidden, 1),
        ("output", 2 * hidden, 1),
    ):
        weights[f"{name}.weight"] = random.uniform(-1, 1, (config.seeds, inputs, outputs)) / inputs**0.5
        weights[f"{name}.bias"] = np.zeros((config.seeds, 1, outputs))
    return {name: one.astype(np.float32) for name, one in weights.items()}


class Predictor:
    """Its inputs are of the same kind as its `weights`."""

    def __init__(self, config: PredictorConfig, weights: dict[str, Array]) -> None:
        self.config, self.weights = config, weights
        self._maths = _maths(weights["scale"])

    def __call__(self, windows: Array) -> Array:
        """Each seed's score [K, N] from `windows` [N, days, INPUTS]."""
        return self.score(self.remember(windows[:, :-1]), windows[:, -1])

    def remember(self, past: Array) -> Memory:
        library, shape = self._maths.library, (self.config.seeds, self.config.hidden, len(past))
        hidden = cell = library.zeros(shape, dtype=past.dtype, device=past.device)
        states = []
        for day in self._mixed(past.swapaxes(0, 1)[:, None]):
            hidden, cell = self._step(day, hidden, cell)
            states.append(hidden)
        weighted, normaliser = self._attention(library.stack(states))
        return Memory(hidden, cell, weighted.sum(0), normaliser.sum(0))

    def score(self, memory: Memory, today: Array) -> Array:
        """Each seed's score [K, N] after one more step, on `today` [N, INPUTS]."""
        last, _ = self._step(self._mixed(today), memory.hidden, memory.cell)
        weighted, normaliser = self._attention(last)
        attended = (memory.weighted + weighted) / (memory.normaliser + normaliser)
        return self._layer("output", self._maths.library.concat([last, attended], axis=1))[:, 0]

    def p_up(self, scores: np.ndarray) -> np.ndarray:
        return _sigmoid(self.config.slope * scores + self.config.intercept)

    def _layer(self, name: str, x: Array) -> Array:
        """[..., K, inputs, N] to [..., K, outputs, N]. With N last, each gate is contiguous."""
        y = self.weights[f"{name}.weight"].mT @ x
        y += self.weights[f"{name}.bias"].mT
        return y

    def _mixed(self, inputs: Array) -> Array:
        """Equation 3: [..., N, INPUTS] to [..., K, FEATURES, N]."""
        return self._layer("mix", (inputs / self.weights["scale"]).clip(-_CLIP, _CLIP).mT)

    def _step(self, mixed: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        library, sigmoid, tanh = self._maths
        seeds, size, stocks = hidden.shape
        sums = self._layer("gates", library.concat([mixed, hidden], axis=1))
        let_in, keep, let_out, candidate = sums.reshape(seeds, 4, size, stocks).swapaxes(0, 1)
        cell = sigmoid(keep) * cell + sigmoid(let_in) * tanh(candidate)
        return sigmoid(let_out) * tanh(cell), cell

    def _attention(self, states: Array) -> tuple[Array, Array]:
        """Each state's terms of equation 2. Its logit is linear in a tanh, so the exp needs no guard."""
        values = self._maths.tanh(self._layer("transform", states))
        share = self._maths.library.exp(self._layer("query", values))
        return share * values, share

    def save(self, folder: Path) -> None:
        (folder / WEIGHTS).write_bytes(save({name: to_numpy(one) for name, one in self.weights.items()}))
        (folder / CONFIG).write_bytes(msgspec.json.format(msgspec.json.encode(self.config)) + b"\n")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Predictor":
        try:
            config = msgspec.json.decode((folder / CONFIG).read_bytes(), type=PredictorConfig)
            weights = load((folder / WEIGHTS).read_bytes())
            for name, expected in initial_weights(config, 0).items():
                if weights[name].shape != expected.shape:
                    raise ValueError(f"{name} does not fit {CONFIG}")
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise ModelError(f"{folder} holds no usable predictor ({error}): copy it again") from None
        return cls(config, {name: to_device(one, device) for name, one in weights.items()})
