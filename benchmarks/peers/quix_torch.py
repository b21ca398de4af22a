"""The peer of one worker: Quix Streams, with the same models run by `nn.LSTM` in batches of equal length.

It keeps tickertide's tokenisers, heads and market, and has no journal or snapshots, which all favours it.

    python -m benchmarks.peers.quix_torch BROKER PREFIX RECORDS    prints the seconds that the records took
"""

import functools
import os
import sys
import tempfile
import time

import msgspec
import numpy as np
import torch
from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch

from tickertide.models import embedder, tagger
from tickertide.operators.annotator import Annotator, Incoming
from tickertide.operators.market import Market
from tickertide.records import SOURCES
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.engine import load_models, warm_up
from tickertide.streams.runtime import limit_threads, spare_the_collector


class StockLstm:
    def __init__(self, inputs: tuple[np.ndarray, ...], recurrent: np.ndarray, device: str) -> None:
        self._embedding, *weights = (torch.from_numpy(one.astype(np.float32)) for one in (*inputs, recurrent))
        self.vocabulary, self.hidden = len(self._embedding), recurrent.shape[1]
        self._lstm = torch.nn.LSTM(self._embedding.shape[1], self.hidden)
        names = ("weight_ih_l0", "bias_ih_l0", "bias_hh_l0", "weight_hh_l0")
        self._lstm.load_state_dict(dict(zip(names, weights, strict=True)))

    @torch.inference_mode()
    def states(self, tokens: np.ndarray, offsets: np.ndarray, reverse: bool = False) -> np.ndarray:
        states, lengths = np.empty((len(tokens), self.hidden), np.float32), np.diff(offsets)
        for length in np.unique(lengths[lengths > 0]):
            places = np.arange(length)[:: -1 if reverse else 1, None] + offsets[:-1][lengths == length]
            states[places] = self._lstm(self._embedding[torch.from_numpy(tokens[places]).long()])[0].numpy()
        return states

    def side_states(self, tokens: np.ndarray, offsets: np.ndarray, side: np.ndarray) -> np.ndarray:
        return self.states(tokens, offsets)[side]


def use_stock_pytorch() -> None:
    for module in (embedder, tagger):
        module.Lstm, module.fold_table = StockLstm, lambda *inputs: inputs
    embedder.masked_passes = functools.partial(embedder.masked_passes, share=False)
    tagger._POSTS_A_PASS["cpu"] = 4096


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
            self._market.apply(batch)
            for closed in self._market.close_days():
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
