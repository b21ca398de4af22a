"""SLOT's predictor (equations 2 to 4): several seeds of an attention LSTM, averaged and calibrated."""

import math
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

FEATURES = 11
INPUTS = 3 * FEATURES  # a stock's own features, the global trend and its local trend
LONGEST_WINDOW = 15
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

    hidden: Tensor  # [K, N, days, H]
    cell: Tensor  # [K, N, H]

    def of(self, stocks: Tensor) -> "Memory":
        return Memory(self.hidden[:, stocks], self.cell[:, stocks])


class _Linear(nn.Module):
    """One linear layer a seed: [K, N, inputs] to [K, N, outputs]."""

    def __init__(self, seeds: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(seeds, inputs, outputs).uniform_(-1, 1) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(seeds, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Predictor(nn.Module):
    scale: Tensor

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config = config
        seeds, hidden = config.seeds, config.hidden
        self.register_buffer("scale", torch.ones(INPUTS))
        self.mix = _Linear(seeds, INPUTS, FEATURES)
        self.gates = _Linear(seeds, FEATURES + hidden, 4 * hidden)
        self.transform = _Linear(seeds, hidden, hidden)
        self.query = _Linear(seeds, hidden, 1)
        self.output = _Linear(seeds, 2 * hidden, 1)

    def forward(self, windows: Tensor) -> Tensor:
        """Each seed's score [K, N] from `windows` [N, days, INPUTS]."""
        return self.score(self.remember(windows[:, :-1]), windows[:, -1])

    def remember(self, past: Tensor) -> Memory:
        hidden = cell = past.new_zeros(self.config.seeds, len(past), self.config.hidden)
        states = []
        for day in past.unbind(1):
            hidden, cell = self._step(day, hidden, cell)
            states.append(hidden)
        return Memory(torch.stack(states, 2), cell)

    def score(self, memory: Memory, today: Tensor) -> Tensor:
        """Each seed's score [K, N] after one more step, on `today` [N, INPUTS]."""
        last, _ = self._step(today, memory.hidden[:, :, -1], memory.cell)
        states = torch.cat([memory.hidden, last[:, :, None]], 2)
        values = self.transform(states.flatten(1, 2)).tanh()
        shares = self.query(values).view(*states.shape[:3], 1).softmax(2)
        attended = (shares * values.view_as(states)).sum(2)
        return self.output(torch.cat([last, attended], 2))[..., 0]

    def p_up(self, score: Tensor) -> Tensor:
        return torch.sigmoid(self.config.slope * score + self.config.intercept)

    def _step(self, day: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        mixed = self.mix((day / self.scale).clamp(-_CLIP, _CLIP).expand(self.config.seeds, -1, -1))
        gates, candidate = self.gates(torch.cat([mixed, hidden], 2)).split(3 * self.config.hidden, 2)
        let_in, keep, let_out = gates.sigmoid().chunk(3, 2)
        cell = keep * cell + let_in * candidate.tanh()
        return let_out * cell.tanh(), cell

    def save(self, folder: Path) -> None:
        weights = {name: one.cpu() for name, one in self.state_dict().items()}
        (folder / "predictor.safetensors").write_bytes(
            save(weights)
        )  # save_file's is readable only by its owner
        (folder / "predictor.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.config)) + b"\n")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Predictor":
        predictor = cls(msgspec.json.decode((folder / "predictor.json").read_bytes(), type=PredictorConfig))
        predictor.load_state_dict(load_file(folder / "predictor.safetensors"))
        return predictor.to(device).requires_grad_(False)
