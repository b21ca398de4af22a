"""Arrays are numpy's on the CPU, so that the engine runs there without importing PyTorch, and tensors elsewhere."""

from typing import Any

import numpy as np

Array = Any  # np.ndarray or torch.Tensor


def to_device(array: np.ndarray, device: str) -> Array:
    if device == "cpu":
        return array
    import torch

    return torch.from_numpy(np.ascontiguousarray(array)).to(device)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
