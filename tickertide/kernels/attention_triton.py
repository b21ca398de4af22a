"""The attention kernels in Triton. Scores live in registers, a tile at a time, and are never stored.

Both treat equation 8 as one more row after the state's R. In `update` that row has a zero query, so its
weighted sum and normaliser are the day's total and mass. In `readout` its query is their ratio.
Dots are `ieee`, since `exp` magnifies what tf32 rounds away. Sizes are not specialised on, so that a new
batch size or watchlist never compiles anything.
"""

# Triton reads annotations as its own types, so kernels have none but `constexpr`.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from tickertide.kernels.attention_state import AttentionState, Readout

# Tiles: R rows, N tweets or stocks, K of a dot's depth, P splits.
FOLD_TILE = {"BLOCK_R": 32, "BLOCK_N": 32, "BLOCK_K": 32}
MERGE_TILE = {"BLOCK_P": 16}
READOUT_TILE = {"BLOCK_R": 16, "BLOCK_N": 64, "BLOCK_K": 32}
LAUNCH = {"num_warps": 4, "num_stages": 2, "enable_fp_fusion": True}

_PROGRAMS = 528  # enough to fill a large GPU
_SPAN = 2048  # the most tweets that are summed in float32
_TWEETS = 65_536  # a launch, which bounds the partial sums' memory


@triton.jit(do_not_specialize=["weights", "rows", "tweets", "span"])
def fold_kernel(
    queries,
    embeddings,
    weights,
    partials,
    rows,
    tweets,
    span,
    D: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK_R: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """Online softmax of some rows over one span of tweets, into `partials` [R + 1, splits, D + 2]."""
    r = tl.program_id(0) * BLOCK_R + tl.arange(0, BLOCK_R)
    d = tl.arange(0, BLOCK_D)
    split = tl.program_id(1)
    maximum = tl.full([BLOCK_R], float("-inf"), tl.float32)
    normaliser = tl.zeros([BLOCK_R], tl.float32)
    weighted = tl.zeros([BLOCK_R, BLOCK_D], tl.float32)
    for start in range(split * span, tl.minimum(split * span + span, tweets), BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        real = n < tweets
        scores = tl.zeros([BLOCK_R, BLOCK_N], tl.float32)
        for depth in range(0, D, BLOCK_K):
            k = depth + tl.arange(0, BLOCK_K)
            query = tl.load(queries + r[:, None] * D + k, (r[:, None] < rows) & (k < D), 0.0)
            key = tl.load(embeddings + n * D + k[:, None], real & (k[:, None] < D), 0.0)
            scores = tl.dot(query, key, scores, input_precision="ieee")
        maximum, decay, shares = _softmax_step(maximum, tl.where(real, scores, float("-inf")))
        if weights is not None:
            shares *= tl.load(weights + n, real, 0.0)
        normaliser = normaliser * decay + tl.sum(shares, 1)
        values = tl.load(embeddings + n[:, None] * D + d, real[:, None] & (d < D), 0.0)
        weighted = tl.dot(shares, values, weighted * decay[:, None], input_precision="ieee")
    out = partials + (r * tl.num_programs(1) + split) * (D + 2)
    tl.store(out[:, None] + d, weighted, (r[:, None] <= rows) & (d < D))
    tl.store(out + D, normaliser, r <= rows)
    tl.store(out + D + 1, maximum, r <= rows)


@triton.jit
def _softmax_step(maximum, scores):
    """The rows' new maximum, the factor for their earlier sums, and exp(scores - maximum)."""
    highest = tl.maximum(maximum, tl.max(scores, 1))
    shift = tl.where(highest == float("-inf"), 0.0, highest)
    return highest, tl.exp(maximum - shift), tl.exp(scores - shift[:, None])


@triton.jit(do_not_specialize=["rows", "splits"])
def merge_kernel(
    partials,
    maximums,
    normalisers,
    sums,
    total,
    mass,
    rows,
    splits,
    D: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK_P: tl.constexpr,
):
    """Add one row's partial sums to the state, in float64."""
    r = tl.program_id(0)
    d = tl.arange(0, BLOCK_D)
    if r < rows:
        normaliser_at, weighted_at = normalisers + r, sums + r * D
    else:
        normaliser_at, weighted_at = mass, total
    maximum = tl.load(maximums + r, r < rows, 0.0)
    normaliser = tl.load(normaliser_at)
    weighted = tl.load(weighted_at + d, d < D, 0.0)
    for start in range(0, splits, BLOCK_P):
        p = start + tl.arange(0, BLOCK_P)
        part = partials + (r * splits + p) * (D + 2)
        peaks = tl.load(part + D + 1, p < splits, float("-inf")).to(tl.float64)
        highest = tl.maximum(maximum, tl.max(peaks, 0))
        decay, shares = tl.exp(maximum - highest), tl.exp(peaks - highest)
        normaliser = normaliser * decay + tl.sum(shares * tl.load(part + D, p < splits, 0.0), 0)
        values = tl.load(part[:, None] + d, (p[:, None] < splits) & (d < D), 0.0)
        weighted = weighted * decay + tl.sum(shares[:, None] * values, 0)
        maximum = highest
    tl.debug_barrier()  # every warp has read the scalars that one of them now overwrites
    tl.store(maximums + r, maximum, r < rows)
    tl.store(normaliser_at, normaliser)
    tl.store(weighted_at + d, weighted, d < D)


@triton.jit(do_not_specialize=["normalisers", "features", "mask", "rows", "stocks"])
def readout_kernel(
    normalisers,
    sums,
    total,
    mass,
    keys,
    features,
    mask,
    queries,
    trends,
    global_weights,
    peers,
    rows,
    stocks,
    D: tl.constexpr,
    F: tl.constexpr,
    PEERS: tl.constexpr,
    BLOCK_F: tl.constexpr,
    BLOCK_PEERS: tl.constexpr,
    BLOCK_R: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """Some rows' `trends` [R + 1, F] and `peers` [R, PEERS]. `queries` [R + 1, D] is scratch."""
    r = tl.program_id(0) * BLOCK_R + tl.arange(0, BLOCK_R)
    f = tl.arange(0, BLOCK_F)
    place = tl.arange(0, BLOCK_PEERS)
    real, last = r[:, None] <= rows, r[:, None] == rows
    seen = tl.where(r == rows, tl.load(mass), tl.load(normalisers + r, r < rows, 0.0))
    scale = 1 / tl.where(seen == 0, float("inf"), seen)
    for depth in range(0, D, BLOCK_K):
        k = depth + tl.arange(0, BLOCK_K)
        summed = tl.load(sums + r[:, None] * D + k, (r[:, None] < rows) & (k < D), 0.0)
        summed = tl.where(last, tl.load(total + k, k < D, 0.0), summed)
        tl.store(queries + r[:, None] * D + k, (summed * scale[:, None]).to(tl.float32), real & (k < D))
    tl.debug_barrier()

    maximum = tl.full([BLOCK_R], float("-inf"), tl.float32)
    normaliser = tl.zeros([BLOCK_R], tl.float32)
    weighted = tl.zeros([BLOCK_R, BLOCK_F], tl.float32)
    best = tl.zeros([BLOCK_R, BLOCK_PEERS], tl.uint64)
    has_last = tl.program_id(0) == rows // BLOCK_R
    for start in range(0, stocks, BLOCK_N):
        s = start + tl.arange(0, BLOCK_N)
        live = tl.load(mask + s, s < stocks, 0) != 0
        scores = tl.zeros([BLOCK_R, BLOCK_N], tl.float32)
        for depth in range(0, D, BLOCK_K):
            k = depth + tl.arange(0, BLOCK_K)
            query = tl.load(queries + r[:, None] * D + k, real & (k < D), 0.0)
            key = tl.load(keys + s * D + k[:, None], (s < stocks) & (k[:, None] < D), 0.0)
            scores = tl.dot(query, key, scores, input_precision="ieee")
        scores = tl.where(live, scores, float("-inf"))
        if has_last:
            tl.store(global_weights + s, tl.sum(tl.where(last, scores, 0.0), 0), s < stocks)
        best = _merge_best(best, tl.where(live, _ranks(scores, s), 0), PEERS)
        maximum, decay, shares = _softmax_step(maximum, scores)
        normaliser = normaliser * decay + tl.sum(shares, 1)
        values = tl.load(features + s[:, None] * F + f, live[:, None] & (f < F), 0.0)
        weighted = tl.dot(shares, values, weighted * decay[:, None], input_precision="ieee")

    attended = normaliser > 0
    normaliser = tl.where(attended, normaliser, 1.0)
    tl.store(trends + r[:, None] * F + f, weighted / normaliser[:, None], real & (f < F))
    chosen = tl.where(best != 0, 0x7FFFFFFF - (best & 0x7FFFFFFF).to(tl.int64), -1)
    tl.store(peers + r[:, None] * PEERS + place, chosen, (r[:, None] < rows) & (place < PEERS))
    if has_last:
        tl.debug_barrier()
        shift = tl.sum(tl.where((r == rows) & attended, maximum, 0.0), 0)
        divisor = tl.sum(tl.where(r == rows, normaliser, 0.0), 0)
        for start in range(0, stocks, 1024):
            column = start + tl.arange(0, 1024)
            score = tl.load(global_weights + column, column < stocks, float("-inf"))
            tl.store(global_weights + column, tl.exp(score - shift) / divisor, column < stocks)


@triton.jit
def _ranks(scores, stock):
    """Distinct integers above 0 that sort as the scores do, the earlier stock first in a tie."""
    bits = scores.to(tl.int32, bitcast=True)
    ordered = (bits ^ ((bits >> 31) | -0x80000000)).to(tl.uint32, bitcast=True)
    return (ordered.to(tl.uint64) << 32) | (0x7FFFFFFF - stock).to(tl.uint64)


@triton.jit
def _merge_best(best, ranks, PEERS: tl.constexpr):
    """Each row's PEERS largest of `best` and `ranks` together, in falling order."""
    merged = tl.zeros_like(best)
    for place in tl.static_range(PEERS):
        top = tl.maximum(tl.max(best, 1), tl.max(ranks, 1))[:, None]
        merged = tl.where(tl.arange(0, best.shape[1]) == place, top, merged)
        best, ranks = tl.where(best == top, 0, best), tl.where(ranks == top, 0, ranks)
    return merged


def update(state: AttentionState, queries: Tensor, embeddings: Tensor, weights: Tensor | None) -> None:
    if not all(tensor.dtype == torch.float64 and tensor.is_contiguous() for tensor in state):
        raise ValueError("the state must be contiguous float64, as AttentionState.empty makes it")
    rows, d = queries.shape
    shape = embedding_shape(d)
    row_blocks, tile = rows // FOLD_TILE["BLOCK_R"] + 1, FOLD_TILE["BLOCK_N"]
    queries = queries.float().contiguous()
    for start in range(0, len(embeddings), _TWEETS):
        block = embeddings[start : start + _TWEETS].float().contiguous()
        weight = None if weights is None else weights[start : start + _TWEETS].float().contiguous()
        # Few stocks leave most of a GPU idle, so the tweets are split as well.
        span = min(_SPAN, tile * triton.cdiv(len(block) * row_blocks, _PROGRAMS * tile))
        splits = triton.cdiv(len(block), span)
        partials = queries.new_empty(rows + 1, splits, d + 2)
        fold_kernel[row_blocks, splits](
            queries, block, weight, partials, rows, len(block), span, **shape, **FOLD_TILE, **LAUNCH
        )
        merge_kernel[(rows + 1,)](partials, *state, rows, splits, **shape, **MERGE_TILE, **LAUNCH)


def readout(state: AttentionState, keys: Tensor, features: Tensor, mask: Tensor, peers: int) -> Readout:
    (rows, d), (stocks, width) = state.weighted.shape, features.shape
    sums = (tensor.double() for tensor in state[1:])
    keys, features, mask = keys.float(), features.float(), mask.bool()
    trends, global_weights = keys.new_empty(rows + 1, width), keys.new_empty(stocks)
    best = keys.new_empty(rows, peers, dtype=torch.int64)
    readout_kernel[(rows // READOUT_TILE["BLOCK_R"] + 1,)](
        *(tensor.contiguous() for tensor in (*sums, keys, features, mask)),
        keys.new_empty(rows + 1, d),
        trends,
        global_weights,
        best,
        rows,
        stocks,
        **readout_shape(d, width, peers),
        **READOUT_TILE,
        **LAUNCH,
    )
    return Readout(trends[-1], global_weights, trends[:-1], best)


def embedding_shape(d: int) -> dict[str, int]:
    return {"D": d, "BLOCK_D": max(16, triton.next_power_of_2(d))}


def readout_shape(d: int, features: int, peers: int) -> dict[str, int]:
    return {
        "D": d,
        "F": features,
        "PEERS": peers,
        "BLOCK_F": max(16, triton.next_power_of_2(features)),
        "BLOCK_PEERS": max(2, triton.next_power_of_2(peers)),
    }
