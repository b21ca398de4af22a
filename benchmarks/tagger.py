"""Times the packaged tagger beside a 3-layer MiniLM on ONNX Runtime int8, on one core and distinct tweets.

    python -m benchmarks.tagger TWEETS

Needs the `benchmarks` extra, and downloads Xenova/all-MiniLM-L6-v2. The peer is that model's first three
layers, fused and quantised. It has no sentiment head, which would only add to its time.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer

from benchmarks.workloads import hardware
from tickertide.models.folder import open_model
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging
from tickertide.training.tagger.unlabelled import read_records

PEER = "Xenova/all-MiniLM-L6-v2"
TARGET = 10
ROUNDS, PEER_TWEETS_A_ROUND = 5, 1500
LINK = re.compile(r"https?://\S+")

Work = Callable[[Sequence[str]], object]


def minilm(batch: int = 32) -> Work:
    """The peer at its best: links dropped, and tweets sorted by length so that little is padding."""
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    with tempfile.TemporaryDirectory() as folder:
        cut, fused, quantised = (f"{folder}/{name}.onnx" for name in ("cut", "fused", "quantised"))
        whole = onnx.shape_inference.infer_shapes(onnx.load(hf_hub_download(PEER, "onnx/model.onnx")))
        third_layer = "/encoder/layer.2/output/LayerNorm/Add_1_output_0"
        onnx.save(onnx.utils.Extractor(whole).extract_model(inputs, [third_layer]), cut)
        optimize_model(cut, "bert", num_heads=12, hidden_size=384).save_model_to_file(fused)
        quantize_dynamic(fused, quantised, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(quantised, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(hf_hub_download(PEER, "tokenizer.json"))
    tokenizer.no_padding()

    def run(texts: Sequence[str]) -> None:
        encoded = sorted((tokenizer.encode(LINK.sub("", text)).ids for text in texts), key=len)
        for start in range(0, len(encoded), batch):
            rows = encoded[start : start + batch]
            ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            session.run(None, dict(zip(inputs, (ids, (ids > 0).astype(np.int64), 0 * ids), strict=True)))

    return run


def tagger(batch: int) -> Work:
    """Text in, finished records out: mentions, numerals, sentiment per stock and the sentence vector."""
    tagging, finder = Tagging(open_model()), MentionFinder()

    def run(texts: Sequence[str]) -> None:
        for start in range(0, len(texts), batch):
            some = texts[start : start + batch]
            tagging(some, [finder.in_tweet(text) for text in some])

    return run


def rate(work: Work, texts: Sequence[str]) -> float:
    start = time.process_time()
    work(texts)
    return len(texts) / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tweets", type=Path)
    parser.add_argument("--limit", type=int, default=50_000, help="distinct tweets to use")
    arguments = parser.parse_args()
    texts = [record.text for record in islice(read_records([arguments.tweets], "tweets"), arguments.limit)]
    threadpool_limits(1)
    works = {
        "MiniLM, 3 layers, int8, batches of 32": (minilm(), PEER_TWEETS_A_ROUND),
        "tagger, batches of 1,000": (tagger(1000), None),
        "tagger, batches of 32": (tagger(32), None),
        "tagger, a post at a time": (tagger(1), PEER_TWEETS_A_ROUND),
    }
    rates: dict[str, list[float]] = {name: [] for name in works}
    for work, _ in works.values():
        work(["$ACME warms up at 48"])
    for turn in range(ROUNDS):  # no tweet comes twice, and taking turns spreads any disturbance over all
        for name, (work, most) in works.items():
            rates[name].append(rate(work, texts[turn::ROUNDS][:most]))

    print(f"{hardware()}, one core, {len(texts):,} tweets, medians of CPU time")
    peer = statistics.median(next(iter(rates.values())))
    for name, measured in rates.items():
        median = statistics.median(measured)
        print(f"{name:<40}{median:>9,.0f} tweets/s{1e6 / median:>8.1f} µs{median / peer:>7.1f}x")
    print(f"target for batches of 1,000: {TARGET}x")


if __name__ == "__main__":
    main()
