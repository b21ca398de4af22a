"""A day's running query vectors: equation 8's mean and equation 9's summary for each stock."""

import numpy as np
import torch

from tickertide.kernels.attention import AttentionState, update
from tickertide.operators.floods import flood_weights
from tickertide.operators.sample import Sample

_GROWTH = 1.25
_PATIENCE = 128  # weighing takes a pass over the day, so new tweets wait until they are 1/128 of it


def tweet_weights(tweets: np.ndarray) -> np.ndarray:
    """A post weighs 1 over all its stocks, and so does an account or a text over all its posts."""
    voices = tweets["voice"]
    return flood_weights(voices, voices["share"].astype(np.float64))[0]


class Queries:
    """Folds each tweet in once, with the weight that it has on arrival.

    A later repeat lowers that weight, so the state is built anew whenever the day has grown by a quarter,
    and for the close.
    """

    def __init__(self, stocks: torch.Tensor) -> None:
        self._stocks = stocks
        self._state = self._empty()
        self._folded = self._built = self._trims = 0

    def so_far(self, tweets: Sample, *, exact: bool) -> AttentionState:
        if exact:
            tweets.trim()
        if exact or tweets.trims != self._trims or tweets.size > _GROWTH * self._built:
            self._state, self._folded, self._built, self._trims = self._empty(), 0, tweets.size, tweets.trims
        if tweets.size - self._folded > self._folded // _PATIENCE and len(self._stocks):
            rows, new = tweets.rows[: tweets.size], slice(self._folded, None)
            embeddings, weights = rows["embedding"][new].copy(), tweet_weights(rows)[new]
            update(self._state, self._stocks, self._tensor(embeddings), self._tensor(weights))
            self._folded = tweets.size
        return self._state

    def _empty(self) -> AttentionState:
        return AttentionState.empty(len(self._stocks), self._stocks.shape[1], self._stocks.device)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._stocks.device)
