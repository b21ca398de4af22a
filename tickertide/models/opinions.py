"""The opinion VAE's encoder, as far as the engine needs it: which group a post's sentence vector is in."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

GROUPS = 8
WEIGHTS = "vae.safetensors"


class Grouper:
    def __init__(self, folder: Path) -> None:
        # In float64, rounding that varies with the batch cannot tip a post into another group.
        self._weights = {name: one.astype(np.float64) for name, one in load_file(folder / WEIGHTS).items()}

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Groups [N] of `vectors` [N, 64]."""
        return self._layer("group", np.tanh(self._layer("encoder", vectors))).argmax(1)

    def _layer(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
