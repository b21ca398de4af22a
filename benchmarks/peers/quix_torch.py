"""The peer of one worker: Quix Streams, with the tagger and SLOT's BiLSTM run by PyTorch in batches of equal length.

It keeps tickertide's tokenisers and market, and has no journal or snapshots, which all favours it.

    python -m benchmarks.peers.quix_torch BROKER PREFIX RECORDS    prints the seconds that the records took
"""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch

from tickertide.models.slot import embedder
from tickertide.models.tagger.layout import lay_out
from tickertide.models.tagger.network import TaggerNetwork
from tickertide.models.tagger.passages import CATEGORIES, Attachments, Passage, Sentiments
from tickertide.models.tagger.tagger import PIECES_FILE, VECTOR_SIZE, Reading
from tickertide.models.tagger.tokens import TaggerTokenizer, TaggerTokens
from tickertide.operators.annotate import tagging
from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.batch import Incoming
from tickertide.operators.market.market import Market
from tickertide.records import SOURCES
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.engine import load_models, warm_up
from tickertide.streams.runtime import limit_threads, spare_the_collector


def alike(offsets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The sequences of each length, and their tokens' places [sequences, length]: nothing is padded."""
    lengths = np.diff(offsets)
    for length in np.unique(lengths[lengths > 0]):
        sequences = np.flatnonzero(lengths == length)
        yield sequences, offsets[sequences, None] + np.arange(length)


def rows_of(starts: np.ndarray, posts: np.ndarray) -> np.ndarray:
    counts = starts[posts + 1] - starts[posts]
    return np.repeat(starts[posts + 1] - counts.cumsum(), counts) + np.arange(counts.sum())


class StockLstm:
    def __init__(self, inputs: tuple[np.ndarray, ...], recurrent: np.ndarray, device: str) -> None:
        self._embedding, *weights = (torch.from_numpy(one.astype(np.float32)) for one in (*inputs, recurrent))
        self.hidden = recurrent.shape[1]
        self._lstm = torch.nn.LSTM(self._embedding.shape[1], self.hidden)
        names = ("weight_ih_l0", "bias_ih_l0", "bias_hh_l0", "weight_hh_l0")
        self._lstm.load_state_dict(dict(zip(names, weights, strict=True)))

    @torch.inference_mode()
    def side_states(self, tokens: np.ndarray, offsets: np.ndarray, side: np.ndarray) -> np.ndarray:
        """Each mention has a sequence of its own, which ends in its mask."""
        states = np.empty((len(offsets) - 1, self.hidden), np.float32)
        for sequences, places in alike(offsets):
            states[sequences] = self._lstm(self._embedding[torch.from_numpy(tokens[places.T]).long()])[0][-1]
        return states


class StockTagger:
    def __init__(self, folder: Path, device: str) -> None:
        self._tokenizer = TaggerTokenizer((folder / PIECES_FILE).read_bytes())
        self._network = TaggerNetwork.load(folder).eval()

    @torch.inference_mode()
    def read(self, posts: Sequence[Passage]) -> Reading:
        tokens, kinds = self._tokenizer(posts), self._tokenizer.kinds
        _, stocks, figures, mentions, pairs = lay_out(tokens, kinds).starts.T
        each = np.arange(len(posts) + 1)
        starts, widths = (
            (each, mentions, pairs, figures, each),
            ((3,), (3,), (), (len(CATEGORIES),), (VECTOR_SIZE,)),
        )
        outputs = [np.empty((one[-1], *width), np.float32) for one, width in zip(starts, widths, strict=True)]
        for some, places in alike(tokens.offsets):
            ids = tokens.ids[places]
            batch = TaggerTokens(
                ids.ravel(), each[: len(some) + 1] * ids.shape[1], tokens.owners[rows_of(stocks, some)]
            )
            said = self._network(torch.from_numpy(ids), lay_out(batch, kinds))
            chances = (
                said.texts.softmax(1),
                said.mentions.softmax(1),
                said.pairs.sigmoid(),
                said.categories.softmax(1),
            )
            for output, its_starts, rows in zip(outputs, starts, (*chances, said.vectors), strict=True):
                output[rows_of(its_starts, some)] = rows.numpy()
        return Reading(Sentiments(*outputs[:2]), Attachments(*outputs[2:4]), outputs[4])


def use_stock_pytorch() -> None:
    embedder.Lstm, embedder.fold_table, tagging.Tagger = StockLstm, lambda *inputs: inputs, StockTagger
    embedder.masked_passes = functools.partial(embedder.masked_passes, share=False)


class EngineSink(BatchingSink):
    def __init__(self, app: Application, cluster: Cluster, records: int) -> None:
        super().__init__()
        models = load_models(EngineSettings(device="cpu"))
        warm_up(models)
        self._annotator = Annotator(models, None, {}, (cluster.partitions,) * 3)
        self._market, self._cluster, self._records = Market(models), cluster, records
        self._producer = app.get_producer()
        self._started = 0.0

    def add(self, *arguments, **named) -> None:
        self._started = self._started or time.perf_counter()
        super().add(*arguments, **named)

    def write(self, fetched: SinkBatch) -> None:
        source = fetched.topic.removeprefix(self._cluster.prefix)
        records = [
            Incoming(source, fetched.partition, one.offset, one.timestamp * 1000, one.value)
            for one in fetched
        ]
        for start in range(0, len(records), 4096):
            batch, annotations, _ = self._annotator(records[start : start + 4096])
            self._send("annotations", annotations, "id")
            for closed in self._market.fold(batch):
                self._send("signals", closed.signals, "symbol")
                self._send("opinions", closed.opinions, "symbol")
        self._producer.flush()
        state = self._market.state
        if (
            sum(sum(one.values()) for one in state.ledger.totals().values()) == self._records
            and not state.days
        ):
            print(time.perf_counter() - self._started, flush=True)
            os._exit(0)

    def _send(self, topic: str, records: list, key: str) -> None:
        for record in records:
            self._producer.produce(
                self._cluster.topic(topic), msgspec.json.encode(record), getattr(record, key)
            )


def main(broker: str, prefix: str, records: str) -> None:
    use_stock_pytorch()
    limit_threads(1)
    cluster = Cluster(broker, prefix)
    app = Application(
        broker,
        consumer_group=f"{prefix}quix",
        auto_offset_reset="earliest",
        commit_every=16_384,
        commit_interval=1,
        state_dir=tempfile.gettempdir() + "/quix",
        loglevel="ERROR",
    )
    sink = EngineSink(app, cluster, int(records))
    for source in SOURCES:
        app.dataframe(app.topic(cluster.topic(source), value_deserializer="bytes")).sink(sink)
    spare_the_collector()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
