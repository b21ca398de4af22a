"""A day's running query vectors: equation 8's mean and equation 9's summary for each stock."""

from dataclasses import dataclass

import numpy as np

from tickertide.kernels.arrays import Array, to_device
from tickertide.kernels.attention import AttentionState, update
from tickertide.operators.market.crowd.repeat_weights import repeat_weights
from tickertide.operators.market.sample import Sample

_GROWTH = 1.25
_PATIENCE = 64  # weighing takes a pass over the day, so new tweets wait until they are 1/64 of it
_SLICE = 1 << 18  # tweets times stocks: about 2 ms of a rebuild


def tweet_weights(tweets: np.ndarray) -> np.ndarray:
    """A post weighs 1 over all its stocks, and so does an account or a text over all its posts."""
    voices = tweets["voice"]
    return repeat_weights(voices, voices["share"].astype(np.float64), np.array([len(voices)]))[0]


@dataclass
class _Build:
    """A state in the making, from the tweets that had come when it was begun."""

    state: AttentionState
    embeddings: np.ndarray
    weights: np.ndarray
    folded: int = 0


class Queries:
    """Folds each tweet in once, with the weight that it has on arrival.

    A later repeat lowers that weight, so the state is built anew whenever the day has grown by a quarter,
    and for the close. A large day is rebuilt a slice a call, and the old state serves until that is done.
    """

    def __init__(self, stocks: Array, device: str) -> None:
        self._stocks, self._device = stocks, device
        self._state = self._empty()
        self._folded = self._built = self._trims = self._seen = 0
        self._build: _Build | None = None

    def exact(self, tweets: Sample) -> AttentionState:
        tweets.trim()
        build = self._begin(tweets)
        self._fold(build.state, build.embeddings, build.weights)
        return build.state

    def so_far(self, tweets: Sample) -> AttentionState:
        arrived, self._seen = max(tweets.size - self._seen, 0), tweets.size
        if tweets.trims != self._trims:  # the rows have moved, so the newest reach the state with the rebuild
            self._trims, self._folded, self._build = tweets.trims, tweets.sorted, self._begin(tweets)
        elif not self._build and tweets.size > _GROWTH * self._built:
            self._build = self._begin(tweets)
        if build := self._build:
            # Keeping well ahead of the arrivals lets a rebuild end, however seldom this is called.
            most = max(_SLICE // max(len(self._stocks), 1), 8 * arrived) if self._built else tweets.size
            part = slice(build.folded, build.folded + most)
            self._fold(build.state, build.embeddings[part], build.weights[part])
            build.folded = min(part.stop, len(build.weights))
            if build.folded == len(build.weights):
                self._state, self._build = build.state, None
                self._folded = self._built = build.folded
        if tweets.size - self._folded > self._folded // _PATIENCE:
            rows, new = tweets.rows[: tweets.size], slice(self._folded, None)
            self._fold(self._state, rows["embedding"][new], tweet_weights(rows)[new])
            self._folded = tweets.size
        return self._state

    def _begin(self, tweets: Sample) -> _Build:
        rows = tweets.rows[: tweets.size]
        return _Build(self._empty(), rows["embedding"], tweet_weights(rows))

    def _fold(self, state: AttentionState, embeddings: np.ndarray, weights: np.ndarray) -> None:
        if len(self._stocks):
            update(state, self._stocks, *(to_device(one, self._device) for one in (embeddings, weights)))

    def _empty(self) -> AttentionState:
        return AttentionState.empty(len(self._stocks), self._stocks.shape[1], self._device)
