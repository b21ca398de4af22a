"""What the attention kernels keep of a day's tweets, and what they give back."""

from typing import NamedTuple

import numpy as np

from tickertide.kernels.arrays import Array, to_device


class AttentionState(NamedTuple):
    """A day so far. For row r, with s the product of its query and an embedding e of weight w:

        maximum[r] = max s                                  total = sum w e
        normaliser[r] = sum w exp(s - maximum[r])           mass = sum w
        weighted[r] = sum w exp(s - maximum[r]) e

    The sums are float64, so that a million small batches add up to the same as a few large ones.
    """

    maximum: Array  # [R]
    normaliser: Array  # [R]
    weighted: Array  # [R, d]
    total: Array  # [d]
    mass: Array  # [1]

    @classmethod
    def empty(cls, rows: int, d: int, device: str = "cpu") -> "AttentionState":
        parts = np.full(rows, -np.inf), np.zeros(rows), np.zeros((rows, d)), np.zeros(d), np.zeros(1)
        return cls(*(to_device(part, device) for part in parts))

    def of(self, rows: Array) -> "AttentionState":
        return AttentionState(self.maximum[rows], self.normaliser[rows], self.weighted[rows], *self[3:])


class Readout(NamedTuple):
    global_trend: Array  # [F]
    global_weights: Array  # [S]
    local_trends: Array  # [R, F]
    peers: Array  # [R, peers] int64: the keys that weigh most in each local trend, best first, then -1
