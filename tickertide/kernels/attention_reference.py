"""The attention kernels in PyTorch: float32 products, in blocks that fit the cache, and float64 sums."""

import torch
from torch import Tensor

from tickertide.kernels.attention_state import AttentionState, Readout

_TWEETS = 512  # the most that are summed in float32
_SCORES = 1 << 18  # held at once
_NEGLIGIBLE = -60.0  # further below the maximum, exp gives denormal floats, which are slow


def update(state: AttentionState, queries: Tensor, embeddings: Tensor, weights: Tensor | None) -> None:
    if weights is None:
        weights = embeddings.new_ones(len(embeddings))
    for tweets in _blocks(len(embeddings), _TWEETS):
        block, weight = embeddings[tweets], weights[tweets]
        scaled = block * weight[:, None]
        state.total.add_(scaled.sum(0))
        state.count.add_(weight.sum(dtype=torch.float64))
        for rows in _blocks(len(queries), _SCORES // _TWEETS):
            scores = _product(queries[rows], block.T)
            before = state.maximum[rows]
            maximum = torch.maximum(before, scores.amax(1))
            shares = scores.sub_(maximum.float()[:, None]).clamp_(min=_NEGLIGIBLE).exp_()
            decay = (before - maximum).exp_()
            state.weighted[rows].mul_(decay[:, None]).add_(_product(shares, scaled))
            state.normaliser[rows].mul_(decay).add_(shares.mul_(weight).sum(1))
            before.copy_(maximum)


def readout(state: AttentionState, keys: Tensor, features: Tensor, mask: Tensor, peers: int) -> Readout:
    # Equation 8 is equation 10 for one more row, whose query is the day's mean.
    sums = torch.cat([state.weighted, state.total[None]])
    counts = torch.cat([state.normaliser, state.count[None]])
    empty = counts == 0
    queries = sums.div_(counts.masked_fill_(empty, torch.inf)[:, None]).float()

    trends = features.new_zeros(len(queries), features.shape[1])
    best = torch.full((len(queries), peers), -1, device=keys.device)
    global_weights = keys.new_zeros(len(keys))
    stocks = mask.nonzero()[:, 0]
    if len(stocks):
        keys, features = keys.index_select(0, stocks), features.index_select(0, stocks)
        found = min(peers, len(stocks))
        for rows in _blocks(len(queries), max(64, _SCORES // len(stocks))):
            scores = _product(queries[rows], keys.T)
            ranked = stocks.take(scores.topk(found).indices)
            best[rows, :found] = torch.where(empty[rows, None], stocks[:found], ranked)
            shares = scores.sub_(scores.amax(1, keepdim=True)).clamp_(min=_NEGLIGIBLE).exp_()
            normaliser = shares.sum(1, keepdim=True)
            torch.div(shares @ features, normaliser, out=trends[rows])
        global_weights.index_copy_(0, stocks, shares[-1] / normaliser[-1])
    return Readout(trends[-1], global_weights, trends[:-1], best[:-1])


def _product(left: Tensor, right: Tensor) -> Tensor:
    """On AMD processors numpy's BLAS is several times faster than the one in PyTorch."""
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right


def _blocks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]
