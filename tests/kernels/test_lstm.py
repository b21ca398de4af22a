import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch

from tickertide.kernels import lstm
from tickertide.kernels.lstm import Lstm, fold_table

VOCABULARY = 50


class Pair:
    """An `nn.LSTM` in float64 and the same weights in the kernel."""

    def __init__(self, hidden, scale=2.0):
        torch.manual_seed(hidden)
        self.embedding = scale * torch.randn(VOCABULARY, 24, dtype=torch.float64)
        self.reference = torch.nn.LSTM(24, hidden).double().requires_grad_(False)
        self.reference.weight_hh_l0 *= 2
        weight_ih, weight_hh, bias_ih, bias_hh = (p.numpy() for p in self.reference.parameters())
        table = fold_table(self.embedding.numpy(), weight_ih, bias_ih, bias_hh)
        self.kernel = Lstm(table, weight_hh.astype(np.float32))

    def expected(self, tokens, offsets, reverse=False):
        step = -1 if reverse else 1
        states = np.zeros((len(tokens), self.kernel.hidden))
        for start, end in pairwise(offsets):
            if end > start:
                inputs = self.embedding[tokens[start:end][::step].tolist()]
                states[start:end] = self.reference(inputs)[0].numpy()[::step]
        return states


def ragged(lengths, seed=0):
    offsets = np.cumsum([0, *lengths], dtype=np.int64)
    return np.random.default_rng(seed).integers(0, VOCABULARY, offsets[-1], np.int32), offsets


@pytest.mark.parametrize("hidden", [16, 48, 64, 128])
@pytest.mark.parametrize("reverse", [False, True])
def test_states_equal_pytorchs(hidden, reverse):
    pair = Pair(hidden)
    tokens, offsets = ragged([0, 1, 3, 0, *np.random.default_rng(1).integers(0, 30, 53), 0])
    states = pair.kernel.states(tokens, offsets, reverse)
    assert states.dtype == np.float32
    np.testing.assert_allclose(states, pair.expected(tokens, offsets, reverse), atol=1e-5, rtol=0)


@pytest.mark.parametrize("scale", [2.0, 300.0])
def test_long_sequences_and_saturated_gates_do_not_drift(scale):
    pair = Pair(32, scale)
    tokens, offsets = ragged([5000, 2])
    np.testing.assert_allclose(
        pair.kernel.states(tokens, offsets), pair.expected(tokens, offsets), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("lengths", [[], [0], [0, 0]])
def test_no_tokens_give_no_states(lengths):
    assert Pair(16).kernel.states(*ragged(lengths)).shape == (0, 16)


@pytest.mark.parametrize("batch", [1, 2, 3, 4, 5, 7, 25])
def test_states_are_bit_identical_whatever_the_batch(batch):
    kernel = Pair(64).kernel
    tokens, offsets = ragged(np.random.default_rng(2).integers(0, 20, 100))
    whole = kernel.states(tokens, offsets)
    for first in range(0, 100, batch):
        part = offsets[first : first + batch + 1]
        alone = kernel.states(tokens[part[0] : part[-1]], part - part[0])
        np.testing.assert_array_equal(alone, whole[part[0] : part[-1]])


@pytest.mark.parametrize("reverse", [False, True])
def test_side_step_is_read_and_then_forgotten(reverse):
    kernel = Pair(32).kernel
    tokens, offsets = ragged(np.random.default_rng(3).integers(0, 12, 40))
    side = np.random.default_rng(4).random(len(tokens)) < 0.4
    expected = []
    for start, end in pairwise(offsets):
        for place in start + np.flatnonzero(side[start:end]):
            order = range(end - 1, place, -1) if reverse else range(start, place)
            read = tokens[[at for at in order if not side[at]] + [place]]
            expected.append(kernel.states(read, np.array([0, len(read)]))[-1])
    np.testing.assert_array_equal(kernel.side_states(tokens, offsets, side, reverse), expected)


def test_threads_share_one_instance():
    kernel = Pair(64).kernel
    batches = [ragged([20] * 200, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: kernel.states(*batch), batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, kernel.states(*batch))


@pytest.mark.parametrize(
    ("tokens", "offsets"),
    [([VOCABULARY], [0, 1]), ([-1], [0, 1]), ([1], [0, 2]), ([1, 1], [1, 2]), ([1], [0, 5, 1]), ([], [])],
)
def test_tokens_or_offsets_out_of_range_are_refused(tokens, offsets):
    with pytest.raises(ValueError, match="must"):
        Pair(16).kernel.states(np.array(tokens, np.int32), np.array(offsets, np.int64))


def test_unusable_weights_are_refused():
    with pytest.raises(ValueError, match="multiple of 16"):
        Lstm(np.zeros((5, 80), np.float32), np.zeros((80, 20), np.float32))
    with pytest.raises(ValueError, match="NaN"):
        Lstm(np.full((5, 64), np.nan, np.float32), np.zeros((64, 16), np.float32))


def in_triton(device, hidden, method, *arguments):
    from tickertide.kernels.lstm_triton import TritonScanner

    with mock.patch.object(lstm, "_scanner", lambda table, weights, _: TritonScanner(table, weights, device)):
        return getattr(Pair(hidden).kernel, method)(*arguments)


@pytest.mark.parametrize(("hidden", "reverse"), [(16, True), (48, False), (64, True), (128, False)])
def test_triton_states_equal_pytorchs(with_triton, hidden, reverse):
    tokens, offsets = ragged([0, 1, 25, *np.random.default_rng(6).integers(0, 9, 17), 0])
    states = with_triton(in_triton, hidden, "states", tokens, offsets, reverse)
    np.testing.assert_allclose(states, Pair(hidden).expected(tokens, offsets, reverse), atol=1e-5, rtol=0)


@pytest.mark.parametrize("reverse", [False, True])
def test_triton_side_states_equal_the_cpus(with_triton, reverse):
    tokens, offsets = ragged(np.random.default_rng(7).integers(0, 12, 20))
    arguments = tokens, offsets, np.random.default_rng(8).random(len(tokens)) < 0.4, reverse
    states = with_triton(in_triton, 32, "side_states", *arguments)
    np.testing.assert_allclose(states, Pair(32).kernel.side_states(*arguments), atol=1e-5, rtol=0)


def test_triton_states_are_bit_identical_whatever_the_batch(with_triton):
    tokens, offsets = ragged([4, *[6] * 18])
    whole = with_triton(in_triton, 32, "states", tokens, offsets)
    np.testing.assert_array_equal(with_triton(in_triton, 32, "states", tokens[:4], offsets[:2]), whole[:4])


def test_triton_gives_no_states_for_no_tokens(with_triton):
    assert with_triton(in_triton, 16, "states", *ragged([0, 0])).shape == (0, 16)


ON_AN_OLDER_PROCESSOR = """
import sys
import numpy as np
from tickertide.kernels import lstm, lstm_cpu
case = np.load(sys.argv[1])
kernel, tokens, offsets = lstm.Lstm(case["table"], case["recurrent"]), case["tokens"], case["offsets"]
states = kernel.states(tokens, offsets)
assert np.abs(states - case["states"]).max() < 1e-5
assert (kernel.states(tokens[: offsets[1]], offsets[:2]) == states[: offsets[1]]).all()
assert "torch" not in sys.modules
print(lstm_cpu.LANES)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("x86-64", "", 4)]
)
def test_processors_without_avx512_agree_and_need_no_torch(tmp_path, name, features, lanes):
    if features and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this processor cannot run AVX2")
    random = np.random.default_rng(5)
    table = random.standard_normal((VOCABULARY, 128), np.float32)
    recurrent = 0.2 * random.standard_normal((128, 32), np.float32)
    tokens, offsets = ragged(random.integers(1, 20, 31))
    states = Lstm(table, recurrent).states(tokens, offsets)
    case = tmp_path / "case.npz"
    np.savez(case, table=table, recurrent=recurrent, tokens=tokens, offsets=offsets, states=states)
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", ON_AN_OLDER_PROCESSOR, case],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert run.stdout == f"{lanes}\n", run.stderr
