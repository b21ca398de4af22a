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

    hidden: Tensor  # [K, H, N]
    cell: Tensor  # [K, H, N]
    attended: Tensor  # [K, H, N]: equation 2 over those days
    log_mass: Tensor  # [K, 1, N]: the log of its normaliser

    def of(self, stocks: Tensor) -> "Memory":
        return Memory(*(one.index_select(2, stocks) for one in self))


class _Linear(nn.Module):
    """One linear layer a seed: [K, inputs, N] to [K, outputs, N]. With N last, each gate is contiguous."""

    def __init__(self, seeds: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(seeds, inputs, outputs).uniform_(-1, 1) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(seeds, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.mT, self.weight.mT, x)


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
        stocks, days, _ = past.shape
        hidden = cell = past.new_zeros(self.config.seeds, self.config.hidden, stocks)
        states = []
        for day in self._mixed(past.transpose(0, 1).flatten(0, 1)).unflatten(2, (days, stocks)).unbind(2):
            hidden, cell = self._step(day, hidden, cell)
            states.append(hidden)
        values, logits = (one.unflatten(2, (days, stocks)) for one in self._attention(torch.cat(states, 2)))
        log_mass = logits.logsumexp(2)
        return Memory(hidden, cell, ((logits - log_mass[:, :, None]).exp() * values).sum(2), log_mass)

    def score(self, memory: Memory, today: Tensor) -> Tensor:
        """Each seed's score [K, N] after one more step, on `today` [N, INPUTS]."""
        last, _ = self._step(self._mixed(today), memory.hidden, memory.cell)
        value, logit = self._attention(last)
        attended = memory.attended.lerp(value, (logit - memory.log_mass).sigmoid())
        return self.output(torch.cat([last, attended], 1))[:, 0]

    def p_up(self, score: Tensor) -> Tensor:
        return torch.sigmoid(self.config.slope * score + self.config.intercept)

    def _mixed(self, inputs: Tensor) -> Tensor:
        """Equation 3: [N, INPUTS] to [K, FEATURES, N]."""
        return self.mix((inputs / self.scale).clamp(-_CLIP, _CLIP).T.expand(self.config.seeds, -1, -1))

    def _step(self, mixed: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, candidate = self.gates(torch.cat([mixed, hidden], 1)).split(3 * self.config.hidden, 1)
        let_in, keep, let_out = gates.sigmoid().chunk(3, 1)
        cell = torch.addcmul(keep * cell, let_in, _tanh(candidate))
        return let_out * _tanh(cell), cell

    def _attention(self, states: Tensor) -> tuple[Tensor, Tensor]:
        values = _tanh(self.transform(states))
        return values, self.query(values)

    def save(self, folder: Path) -> None:
        weights = {name: one.cpu() for name, one in self.state_dict().items()}
        (folder / "predictor.safetensors").write_bytes(save(weights))
        (folder / "predictor.json").write_bytes(msgspec.json.format(msgspec.json.encode(self.config)) + b"\n")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Predictor":
        predictor = cls(msgspec.json.decode((folder / "predictor.json").read_bytes(), type=PredictorConfig))
        predictor.load_state_dict(load_file(folder / "predictor.safetensors"))
        return predictor.to(device).requires_grad_(False)


def _tanh(x: Tensor) -> Tensor:
    """PyTorch's sigmoid is several times faster than its tanh on the CPU."""
    return 2 * torch.sigmoid(2 * x) - 1
