"""Checks and times each kernel beside its peers, on one core and on the GPU if there is one.

    python benchmarks/kernels.py

Needs torch, triton, numpy and numba. With onnx and onnxruntime installed, ONNX Runtime is a peer too.
"""

import importlib.util
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

sys.path.insert(0, str(Path(__file__).parents[1]))  # runs from a bare checkout

from tickertide.kernels import attention
from tickertide.kernels.lstm import Lstm, fold_table

VOCABULARY, WIDTH, FEATURES, PEERS = 8000, 128, 11, 4
BUCKETS = (32, 128, 512)  # the peers' batch sizes on the CPU; each peer is timed at its best
PADDED = (8, 32)  # and those of ONNX Runtime, which can also skip padding

Work = Callable[[], object]


def medians(works: dict[str, Work], gpu: bool = False, rounds: int = 7) -> dict[str, float]:
    """Seconds a call: CPU time, or wall time on a GPU. Taking turns spreads any disturbance over all."""
    clock = time.perf_counter if gpu else time.process_time

    def timed(work: Work, calls: int) -> float:
        start = clock()
        for _ in range(calls):
            work()
        if gpu:
            torch.cuda.synchronize()
        return (clock() - start) / calls

    for work in works.values():
        timed(work, 1)
    calls = {name: max(1, int(0.02 / timed(work, 1))) for name, work in works.items()}
    times = [{name: timed(work, calls[name]) for name, work in works.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in works}


def difference(ours: np.ndarray | Tensor, theirs: np.ndarray | Tensor) -> float:
    error = float(abs(ours - theirs).max())
    if not error <= 1e-4:
        raise SystemExit(f"a kernel and its peer differ by {error:.1e}")
    return error


class BiLstm:
    """Random weights, and sequences with tweets' lengths and a Zipf law's tokens."""

    def __init__(self, hidden: int, batch: int, device: str = "cpu") -> None:
        torch.manual_seed(0)
        random = np.random.default_rng(0)
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.lstm = nn.LSTM(WIDTH, hidden, bidirectional=True)
        self.lengths = random.integers(10, 45, batch) if batch > 1 else np.array([27])
        self.offsets = np.concatenate([[0], self.lengths.cumsum()])
        shares = 1 / np.arange(1, VOCABULARY + 1)
        self.tokens = random.choice(VOCABULARY, self.offsets[-1], p=shares / shares.sum()).astype(np.int32)
        self.weights = [[weight.detach().numpy().copy() for weight in side] for side in self.lstm.all_weights]
        self.vectors = self.embedding.weight.detach().numpy().copy()
        self.kernels = [
            Lstm(fold_table(self.vectors, ih, *bias), hh, device) for ih, hh, *bias in self.weights
        ]
        self.embedding.to(device)
        self.lstm.to(device)

    def ours(self) -> list[np.ndarray]:
        return [
            kernel.states(self.tokens, self.offsets, bool(side)) for side, kernel in enumerate(self.kernels)
        ]

    def buckets(self, size: int) -> list[np.ndarray]:
        """Token places [length, batch] for batches of one length each, so that the peers pad nothing."""
        return [
            self.offsets[same[first : first + size]] + np.arange(length)[:, None]
            for length in np.unique(self.lengths)
            for same in [np.flatnonzero(self.lengths == length)]
            for first in range(0, len(same), size)
        ]

    def padded(self, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Token places [length, batch] and lengths, for batches sorted by length."""
        runs = np.array_split(self.lengths.argsort(), -(-len(self.lengths) // size))
        steps = [np.minimum(np.arange(self.lengths[run[-1]])[:, None], self.lengths[run] - 1) for run in runs]
        return [
            (self.offsets[run] + step, self.lengths[run].astype(np.int32))
            for run, step in zip(runs, steps, strict=True)
        ]

    def pytorch(self, tokens: np.ndarray) -> np.ndarray:
        return self.lstm(self.embedding(torch.from_numpy(tokens)))[0].numpy()

    def onnx_runtime(self, padded: bool = False) -> Callable[..., np.ndarray]:
        """Takes tokens, and if they are `padded` their lengths."""
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        def reordered(index: int) -> np.ndarray:  # ONNX's gates are i, o, f, g
            return np.stack(
                [np.concatenate([np.split(w[index], 4)[g] for g in (0, 3, 1, 2)]) for w in self.weights]
            )

        biases = np.concatenate([reordered(2), reordered(3)], 1)
        constants = {"E": self.vectors, "W": reordered(0), "R": reordered(1), "B": biases}
        settings = {"hidden_size": self.lstm.hidden_size, "direction": "bidirectional"}
        names = ["tokens", "lengths"][: 1 + padded]
        graph = helper.make_graph(
            [
                helper.make_node("Gather", ["E", "tokens"], ["X"]),
                helper.make_node("LSTM", ["X", "W", "R", "B", *names[1:]], ["Y"], **settings),
            ],
            "bilstm",
            [
                helper.make_tensor_value_info(name, TensorProto.INT32, ["length", "batch"][at:])
                for at, name in enumerate(names)
            ],
            [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(value, name) for name, value in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0].transpose(
            0, 2, 1, 3
        )


def gemm_rate() -> float:
    """The best float32 FLOP/s of numpy's BLAS, PyTorch's BLAS and oneDNN."""
    size = 1024
    matrix = torch.randn(size, size)
    array, other = matrix.numpy(), matrix.numpy().copy()
    works: dict[str, Work] = {"torch": lambda: matrix @ matrix, "numpy": lambda: array @ other}
    if torch.backends.mkldnn.is_available():
        blocked = matrix.to_mkldnn()
        works["oneDNN"] = lambda: nn.functional.linear(blocked, blocked)
    rates = {name: 2 * size**3 / seconds for name, seconds in medians(works).items()}
    print("GEMM, GFLOP/s:", ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items()))
    return max(rates.values())


def lstm_on_the_cpu(hidden: int, batch: int, gemm: float) -> None:
    case = BiLstm(hidden, batch)
    peers = {"nn.LSTM": case.pytorch}
    if all(importlib.util.find_spec(name) for name in ("onnx", "onnxruntime")):
        peers["ONNX Runtime"] = case.onnx_runtime()
    states = np.concatenate(case.ours(), 1)
    error = max(
        difference(states[places], peer(case.tokens[places]).reshape(*places.shape, -1))
        for peer in peers.values()
        for places in case.buckets(BUCKETS[0])
    )
    works: dict[str, Work] = {"ours": case.ours}
    for size in BUCKETS if batch > 1000 else BUCKETS[:1]:
        batches = [case.tokens[places] for places in case.buckets(size)]
        for name, peer in peers.items():
            works[f"{name}/{size}"] = lambda peer=peer, batches=batches: [peer(tokens) for tokens in batches]
    for size in PADDED if "ONNX Runtime" in peers else ():
        peer, runs = case.onnx_runtime(padded=True), case.padded(size)
        places, lengths = runs[-1]
        theirs = peer(case.tokens[places], lengths).reshape(*places.shape, -1)
        real = np.arange(len(places))[:, None] < lengths
        error = max(error, difference(states[places][real], theirs[real]))
        inputs = [(case.tokens[places], lengths) for places, lengths in runs]
        works[f"ONNX Runtime/padded {size}"] = lambda peer=peer, inputs=inputs: [peer(*one) for one in inputs]
    times = medians(works, rounds=5)
    best = {peer: min(seconds for name, seconds in times.items() if name.startswith(peer)) for peer in peers}
    # Only the recurrent products count as our work, and a first step has none.
    rate = 2 * (len(case.tokens) - batch) * 8 * hidden**2 / times["ours"]
    cells = [
        f"{best[peer] / batch * 1e6:.1f}" if peer in best else "not measured"
        for peer in ("nn.LSTM", "ONNX Runtime")
    ]
    print(
        f"| {hidden} | {batch:,} | {times['ours'] / batch * 1e6:.1f} | {' | '.join(cells)} | "
        f"{min(best.values()) / times['ours']:.1f}x | {rate / gemm:.0%} | {error:.0e} |"
    )


def lstm_on_the_gpu(hidden: int, batch: int) -> None:
    """Both sides start and end on the device. The last column adds our copies from and to numpy."""
    case = BiLstm(hidden, batch, "cuda")
    sequences = torch.arange(len(case.tokens)).split(case.lengths.tolist())
    places = nn.utils.rnn.pack_sequence(list(sequences), enforce_sorted=False)
    tokens, offsets, order = (
        torch.from_numpy(array).cuda() for array in (case.tokens, case.offsets, (-case.lengths).argsort())
    )
    packed = tokens[places.data.cuda()]

    def cudnn() -> Tensor:
        return case.lstm(nn.utils.rnn.PackedSequence(case.embedding(packed), places.batch_sizes))[0].data

    def ours() -> list[Tensor]:
        return [
            kernel._scanner.scan_tensors(tokens, offsets, order, None, len(tokens), bool(side))
            for side, kernel in enumerate(case.kernels)
        ]

    error = difference(np.concatenate(case.ours(), 1)[places.data.numpy()], cudnn().cpu().numpy())
    times = medians({"ours": ours, "cuDNN": cudnn, "copies": case.ours}, gpu=True)
    print(
        f"| {hidden} | {batch:,} | {times['ours'] * 1e6:,.0f} | {times['cuDNN'] * 1e6:,.0f} | "
        f"{times['cuDNN'] / times['ours']:.1f}x | {error:.0e} | {times['copies'] * 1e6:,.0f} |"
    )


def eager_summaries(stocks: Tensor, tweets: Tensor) -> Tensor:
    return (stocks @ tweets.T).softmax(1) @ tweets


def sdpa_summaries(stocks: Tensor, tweets: Tensor) -> Tensor:
    keys = tweets[None, None]
    return scaled_dot_product_attention(stocks[None, None], keys, keys, scale=1)[0, 0]


def whole_day(summaries: Callable, stocks: Tensor, tweets: Tensor, features: Tensor, mask: Tensor) -> tuple:
    """Equations 8 to 10 in one go. Unlike the kernels, this keeps no state for the next batch."""
    queries = torch.cat([summaries(stocks, tweets), tweets.mean(0, keepdim=True)])
    weights = (queries @ stocks.T).masked_fill(~mask, -torch.inf).softmax(1)
    return weights @ features, weights[-1], weights[:-1].topk(PEERS).indices


def attention_row(count: int, batch: int, device: str, compiled: Callable | None) -> None:
    torch.manual_seed(0)
    stocks, tweets = (
        0.3 * torch.randn(count, WIDTH, device=device),
        torch.randn(batch, WIDTH, device=device).tanh(),
    )
    features, mask = torch.randn(count, FEATURES, device=device), torch.rand(count, device=device) > 0.1
    state = attention.AttentionState.empty(count, WIDTH, device)

    keys, embeddings, *others = (
        one if one.is_cuda else one.numpy() for one in (stocks, tweets, features, mask)
    )

    def ours() -> attention.Readout:
        attention.update(state, keys, embeddings)
        return attention.readout(state, keys, *others, PEERS)

    peers = {
        "eager": lambda: whole_day(eager_summaries, stocks, tweets, features, mask),
        "SDPA": lambda: whole_day(sdpa_summaries, stocks, tweets, features, mask),
    }
    if compiled:
        peers["torch.compile"] = lambda: compiled(eager_summaries, stocks, tweets, features, mask)
    result = ours()
    trends = torch.cat([torch.as_tensor(one) for one in (result.local_trends, result.global_trend[None])])
    error = max(difference(trends, peer()[0]) for peer in peers.values())
    times = medians({"ours": ours, **peers}, gpu=device == "cuda", rounds=5)
    best = min(peers, key=times.__getitem__)
    print(
        f"| {count:,} | {batch:,} | {times['ours'] * 1e6:,.0f} | {times[best] * 1e6:,.0f} ({best}) | "
        f"{times[best] / times['ours']:.1f}x | {error:.0e} |"
    )


def table(title: str, columns: str) -> None:
    print(f"\n{title}\n\n| {columns} |\n" + "|---" * (columns.count("|") + 1) + "|")


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    print(f"{model[1] if model else platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, one core")
    print(f"torch {torch.__version__}, numpy {np.__version__}")
    gemm = gemm_rate()
    table(
        "BiLSTM on the CPU, microseconds a sequence",
        "Hidden | Batch | Ours | nn.LSTM | ONNX Runtime | Over the better | Of GEMM rate | Error",
    )
    for hidden in (64, 128):
        for batch in (1, 64, 512, 4000):
            lstm_on_the_cpu(hidden, batch, gemm)
    attention_columns = "Stocks | Batch | Ours | Best peer | Ratio | Error"
    table("Attention on the CPU, microseconds for update + readout", attention_columns)
    for count in (87, 500, 5000):
        attention_row(count, 1024, "cpu", None)

    if not torch.cuda.is_available():
        print("\nAttention and BiLSTM on the GPU: not measured (no CUDA device)")
        return
    torch.backends.cudnn.allow_tf32 = False  # the peers must be as exact as the kernels
    table(
        f"Attention on {torch.cuda.get_device_name()}, microseconds for update + readout", attention_columns
    )
    for count in (87, 500, 5000):
        for batch in (64, 1024, 65_536):
            torch.compiler.reset()
            attention_row(count, batch, "cuda", torch.compile(whole_day, dynamic=False))
    table(
        "BiLSTM on the GPU, microseconds a batch",
        "Hidden | Batch | Ours | cuDNN | Ratio | Error | With copies",
    )
    for hidden in (64, 128):
        for batch in (1, 64, 4000):
            lstm_on_the_gpu(hidden, batch)


if __name__ == "__main__":
    main()
