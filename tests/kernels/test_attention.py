from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from tickertide.kernels import attention
from tickertide.kernels.arrays import to_device, to_numpy
from tickertide.kernels.attention import AttentionState, Readout

# For sizes that would take the interpreter minutes.
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@dataclass
class Day:
    queries: np.ndarray
    embeddings: np.ndarray
    weights: np.ndarray | None
    keys: np.ndarray
    features: np.ndarray
    mask: np.ndarray
    peers: int = 3


def invent(rows, stocks, tweets, d=128, scale=1.0, masked=0.3, weighted=False, peers=3):
    """With `scale` 1, logits spread as a trained model's do."""
    random = np.random.default_rng(rows + stocks + tweets)
    queries, keys = (0.6 * scale * random.standard_normal((n, d), np.float32) for n in (rows, stocks))
    embeddings = np.tanh(0.6 * random.standard_normal((tweets, d), np.float32) + 0.1)
    weights = random.uniform(0.01, 4, tweets).astype(np.float32) if weighted else None
    mask = random.random(stocks) >= masked
    features = random.standard_normal((stocks, 11), np.float32)
    features[~mask] = np.nan
    return Day(queries, embeddings, weights, keys, features, mask, peers)


def stream(device, day, cuts=(), place=to_device):
    state = AttentionState(*(place(part, device) for part in AttentionState.empty(*day.queries.shape)))
    queries, embeddings, keys, features, mask = (
        place(one, device) for one in (day.queries, day.embeddings, day.keys, day.features, day.mask)
    )
    for start, end in pairwise([0, *cuts, len(day.embeddings)]):
        weights = None if day.weights is None else place(day.weights[start:end], device)
        attention.update(state, queries, embeddings[start:end], weights)
    return Readout(*map(to_numpy, attention.readout(state, keys, features, mask, day.peers)))


def stream_in_triton(device, day, cuts):
    """Tensors choose the Triton kernels, on the CPU too."""
    return stream(device, day, cuts, lambda array, device: torch.from_numpy(array).to(device))


@pytest.fixture(params=["numpy", "triton"])
def run(request):
    if request.param == "numpy":
        return lambda day, cuts=(): stream("cpu", day, cuts)
    with_triton = request.getfixturevalue("with_triton")
    return lambda day, cuts=(): with_triton(stream_in_triton, day, cuts)


def softmax(logits):
    return torch.from_numpy(logits).softmax(-1).numpy()


def assert_follows_the_equations(result, day, tolerance=1e-5):
    """Equations 8 to 10 over the whole day at once, in float64."""
    tweets, keys = day.embeddings.astype(np.float64), day.keys[day.mask].astype(np.float64)
    weights = np.ones(len(tweets)) if day.weights is None else day.weights.astype(np.float64)
    global_weights = np.zeros(len(day.keys))
    global_weights[day.mask] = softmax(keys @ (softmax(np.log(weights)) @ tweets))
    logits = softmax(day.queries @ tweets.T + np.log(weights)) @ tweets @ keys.T
    features = day.features[day.mask]
    close = {"atol": tolerance, "rtol": 0}
    np.testing.assert_allclose(result.global_weights, global_weights, **close)
    np.testing.assert_allclose(result.global_trend, global_weights[day.mask] @ features, **close)
    np.testing.assert_allclose(result.local_trends, softmax(logits) @ features, **close)

    found = min(day.peers, len(keys))
    assert result.peers.shape == (len(day.queries), day.peers)
    assert (result.peers[:, found:] == -1).all()
    assert all(len(set(row[:found])) == found for row in result.peers)
    # Near ties may swap, so the peers are judged by their logits.
    every = np.full((len(logits), len(day.keys)), -np.inf)
    every[:, day.mask] = logits
    chosen = np.take_along_axis(every, result.peers[:, :found], 1)
    np.testing.assert_allclose(chosen, -np.sort(-logits)[:, :found], atol=10 * tolerance, rtol=0)


CASES = {
    "one of each": invent(1, 1, 1, masked=0),
    "odd sizes": invent(37, 71, 133, d=50, peers=5),
    "whole tiles": invent(32, 64, 64, masked=0),
    "a small watchlist": invent(87, 87, 300, weighted=True),
    "5,000 stocks": invent(5, 5000, 40),
    "600 rows": invent(600, 3, 9, d=16, masked=0, peers=1),
    "an empty day": invent(9, 70, 0),
    "nearly all masked": invent(4, 200, 20, masked=0.99, peers=8),
    "all masked": invent(4, 70, 20, masked=1),
    "no rows": invent(0, 5, 20),
    "no stocks": invent(3, 0, 20),
    "no peers": invent(3, 9, 20, peers=0),
}


@pytest.mark.parametrize("case", CASES)
def test_streamed_day_follows_the_equations(run, case):
    day = CASES[case]
    third = len(day.embeddings) // 3
    assert_follows_the_equations(run(day, [third, third]), day)


@pytest.mark.parametrize("device", DEVICES)
def test_five_thousand_stocks_as_rows_and_keys_follow_the_equations(device):
    day = invent(5000, 5000, 600, d=16, masked=0.7)
    assert_follows_the_equations(stream(device, day), day)


@pytest.mark.parametrize("sign", [1, -1])
def test_huge_logits_neither_overflow_nor_vanish(run, sign):
    day = invent(9, 70, 100, scale=1000)
    day = replace(day, queries=sign * abs(day.queries), keys=sign * abs(day.keys))
    day = replace(day, embeddings=abs(day.embeddings))
    assert abs(day.queries @ day.embeddings.T).min() > 10_000
    assert_follows_the_equations(run(day, [1, 50]), day, tolerance=1e-2)  # float32 logits are 2e-3 apart


def test_a_weight_counts_as_that_many_copies(run):
    day = invent(5, 20, 30)
    copies = np.random.default_rng(0).integers(1, 5, 30)
    result = run(replace(day, weights=copies.astype(np.float32)))
    assert_follows_the_equations(result, replace(day, embeddings=day.embeddings.repeat(copies, 0)))


def test_an_empty_day_names_the_first_unmasked_stocks(run):
    day = invent(2, 150, 0)
    assert run(day).peers.tolist() == [np.flatnonzero(day.mask)[:3].tolist()] * 2


def test_a_batch_of_many_splits_follows_the_equations(run):
    day = invent(2, 9, 1500, d=16, weighted=True)
    assert_follows_the_equations(run(day), day)


@pytest.mark.parametrize("device", DEVICES)
def test_a_million_embeddings_agree_whatever_the_order_and_batches(device):
    day = invent(4, 20, 1_000_000, d=16, scale=3)
    day.embeddings[::2] = day.embeddings[0]  # a flood makes rounding errors add up instead of cancel
    assert_follows_the_equations(stream(device, day, range(0, 1_000_000, 65_536)), day)
    backwards = replace(day, embeddings=day.embeddings[::-1].copy())
    cuts = [*range(0, 900_000, 777), *range(900_000, 903_000)]
    assert_follows_the_equations(stream(device, backwards, cuts), day)


def test_rows_built_from_a_sum_and_a_count_use_their_mean():
    day = invent(1, 20, 30, masked=0)
    total, mass = day.embeddings.sum(0, float), np.array([30.0])
    result = attention.readout(
        AttentionState(np.zeros(1), mass, total[None], total, mass), day.keys, day.features, day.mask, 1
    )
    np.testing.assert_allclose(result.local_trends[0], result.global_trend, atol=1e-6)
    assert result.peers.item() == result.global_weights.argmax()


def test_mismatched_shapes_are_refused():
    state = AttentionState.empty(3, 16)
    with pytest.raises(ValueError, match="queries"):
        attention.update(state, np.zeros((4, 16)), np.zeros((2, 16)))
    with pytest.raises(ValueError, match="keys"):
        attention.readout(state, np.zeros((4, 16)), np.zeros((3, 11)), np.ones(4, bool), 1)
