"""SLOT's attention (equations 8 to 10) as running state: numpy on the CPU, fused Triton on CUDA.

global trend = softmax(mean(embeddings) @ keys.T) @ features            (8)
summary[r] = softmax(queries[r] @ embeddings.T) @ embeddings            (9)
local trend[r] = softmax(summary[r] @ keys.T) @ features                (10)
"""

from types import ModuleType

import numpy as np

from tickertide.kernels import attention_cpu
from tickertide.kernels.arrays import Array
from tickertide.kernels.attention_state import AttentionState, Readout

__all__ = ["AttentionState", "Readout", "readout", "update"]


def update(state: AttentionState, queries: Array, embeddings: Array, weights: Array | None = None) -> None:
    """Fold `embeddings` [N, d] into `state` in place. `queries` [R, d] must stay the same all day.

    `weights` [N] are positive: an embedding of weight w counts as w copies.
    """
    if (
        queries.shape != state.weighted.shape
        or embeddings.shape[1:] != state.total.shape
        or (weights is not None and weights.shape != embeddings.shape[:1])
    ):
        raise ValueError(
            f"the state is {list(state.weighted.shape)}, so need queries [R, d], embeddings [N, d] and "
            f"weights [N], got {[list(t.shape) for t in (queries, embeddings, weights) if t is not None]}"
        )
    _kernels(state).update(state, queries, embeddings, weights)


def readout(state: AttentionState, keys: Array, features: Array, mask: Array, peers: int) -> Readout:
    """Float32 trends over the stocks where `mask` [S] is true, from `keys` [S, d] and `features` [S, F].

    The other stocks' features may be NaN. A row that has seen nothing attends evenly, and its peers are
    the first stocks. With no stock at all, the trends and weights are 0.
    """
    if keys.shape[1:] != state.total.shape or not len(keys) == len(features) == len(mask):
        raise ValueError(
            f"d is {len(state.total)}, so need keys [S, d], features [S, F] and mask [S], "
            f"got {[list(t.shape) for t in (keys, features, mask)]}"
        )
    return _kernels(state).readout(state, keys, features, mask, peers)


def _kernels(state: AttentionState) -> ModuleType:
    if isinstance(state.weighted, np.ndarray):
        return attention_cpu
    from tickertide.kernels import attention_triton

    return attention_triton
