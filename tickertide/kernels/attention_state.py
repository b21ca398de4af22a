"""What the attention kernels keep of a day's tweets, and what they give back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass
class AttentionState:
    """A day so far. For row r, with s the product of its query and an embedding e of weight w:

        maximum[r] = max s                                  total = sum w e
        normaliser[r] = sum w exp(s - maximum[r])           count = sum w
        weighted[r] = sum w exp(s - maximum[r]) e

    The sums are float64, so that a million small batches add up to the same as a few large ones.
    """

    maximum: Tensor  # [R]
    normaliser: Tensor  # [R]
    weighted: Tensor  # [R, d]
    total: Tensor  # [d]
    count: Tensor  # []

    @classmethod
    def empty(cls, rows: int, d: int, device: str | torch.device = "cpu") -> "AttentionState":
        def full(value: float, *shape: int) -> Tensor:
            return torch.full(shape, value, dtype=torch.float64, device=device)

        return cls(full(-math.inf, rows), full(0, rows), full(0, rows, d), full(0, d), full(0))


class Readout(NamedTuple):
    global_trend: Tensor  # [F]
    global_weights: Tensor  # [S]
    local_trends: Tensor  # [R, F]
    peers: Tensor  # [R, peers] int64: the keys that weigh most in each local trend, best first, then -1
