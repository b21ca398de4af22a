"""The annotate agent's work on one fetch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from aiokafka import ConsumerRecord, TopicPartition

from tickertide.errors import BrokerError
from tickertide.operators.annotate.annotator import Annotator, Incoming
from tickertide.operators.annotate.slicing import light_runs
from tickertide.operators.batch import Batch, RowKind
from tickertide.records import SOURCES
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.journal import journal_records
from tickertide.streams.worker.outbox import Outbox
from tickertide.streams.worker.pacing import Pacing

Fetched = dict[TopicPartition, list[ConsumerRecord]]


class AnnotateStage:
    def __init__(self, annotator: Annotator, context: Context) -> None:
        self.pacing = Pacing()
        self._annotator, self._context = annotator, context
        self._sources = {context.cluster.topic(source): source for source in SOURCES}
        self._thread = ThreadPoolExecutor(1, "annotate")  # off the event loop, or heartbeats starve

    async def __call__(self, fetched: Fetched) -> None:
        """Returns once Kafka has all the outputs: only then may the fetch be committed."""
        for topic, number in fetched:
            if number >= self._context.sender.partitions[self._sources[topic]]:
                raise BrokerError(
                    f"{topic} has gained partitions: restart every worker, so that all count them"
                )
        records = [
            Incoming(self._sources[topic], number, one.offset, one.timestamp * 1000, one.value or b"")
            for (topic, number), its_records in fetched.items()
            for one in its_records
        ]
        term, loop = self._context.term(), asyncio.get_running_loop()
        for is_ours, alike in groupby(records, lambda record: term.since <= record.received < term.until):
            for run in light_runs(list(alike)):
                async with self._context.market_turn:
                    preparing = loop.run_in_executor(self._thread, self._prepare, run, is_ours)
                batch, outbox = await preparing
                await outbox.deliver(self._context)
                self._note_marks(batch)
        for partition, its_records in fetched.items():
            self.pacing.read_through(partition, its_records[-1].offset)

    def _prepare(self, records: list[Incoming], is_ours: bool) -> tuple[Batch, Outbox]:
        """Records that another model's workers annotate go to the journal alone."""
        batch, annotations, refusals = self._annotator(records)
        with self._context.metrics.timer("encode"):
            rejects = [one.reject(self._context.origin) for one in refusals]
            outbox = Outbox().add(annotations=annotations, rejects=rejects) if is_ours else Outbox()
            outbox.topics["journal"] = [(None, record) for record in journal_records(batch)]
            self._context.metrics.annotated(batch.rows, refusals)
        return batch, outbox

    def _note_marks(self, batch: Batch) -> None:
        marks = batch.rows[batch.rows["kind"] == RowKind.MARK]
        for source, number, offset, day in marks[["source", "partition", "offset", "day"]].tolist():
            self.pacing.saw_mark(
                TopicPartition(self._context.cluster.topic(SOURCES[source]), number), offset, day
            )
