"""The annotate agent's work on one fetch."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from aiokafka import ConsumerRecord, TopicPartition

from tickertide.errors import BrokerError
from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.annotate.slicing import light_runs
from tickertide.operators.batch import Batch, Incoming, RowKind
from tickertide.records import SOURCES, Source
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.identities import Identities
from tickertide.streams.worker.journal import journal_records
from tickertide.streams.worker.outbox import Outbox
from tickertide.streams.worker.pacing import Pacing

Fetched = dict[TopicPartition, list[ConsumerRecord]]


class AnnotateStage:
    def __init__(self, annotator: Annotator, context: Context, identities: Identities) -> None:
        self.pacing = Pacing()
        self._annotator, self._context, self._identities = annotator, context, identities
        self._committed: dict[TopicPartition, int] = {}  # by the generation before
        self._sources = {context.cluster.topic(source): source for source in SOURCES}
        self._thread = ThreadPoolExecutor(1, "annotate")  # off the event loop, or heartbeats starve

    async def __call__(self, fetched: Fetched) -> None:
        """Returns once Kafka has all the outputs: only then may the fetch be committed."""
        for topic, number in fetched:
            if number >= self._context.sender.partitions[self._sources[topic]]:
                raise BrokerError(
                    f"{topic} has gained partitions: restart every worker, so that all count them"
                )
        left, term, loop = await self._left_over(fetched), self._context.term(), asyncio.get_running_loop()
        records = [
            Incoming(self._sources[topic], number, one.offset, one.timestamp * 1000, one.value or b"")
            for (topic, number), its_records in fetched.items()
            for one in its_records
        ]

        def publishes(one: Incoming) -> bool:
            return term.since <= one.received < term.until or (one.source, one.partition, one.offset) in left

        for is_ours, alike in groupby(records, publishes):
            for run in light_runs(list(alike)):
                async with self._context.market_turn:
                    preparing = loop.run_in_executor(self._thread, self._prepare, run, is_ours)
                batch, outbox = await preparing
                await outbox.deliver(self._context)
                self._note_marks(batch)
        for partition, its_records in fetched.items():
            self.pacing.read_through(partition, its_records[-1].offset)

    async def _left_over(self, fetched: Fetched) -> set[tuple[Source, int, int]]:
        """The records that the generation before was to annotate and never will. While it runs, it is waited for."""
        context, is_gone = self._context, False
        while context.cluster.generation:
            rollout = context.rollout()
            term = rollout.term(earlier := rollout.predecessor(context.cluster.generation))
            left = {
                (self._sources[one.topic], one.partition, one.offset)
                for partition, records in fetched.items()
                for one in records
                if term.since <= one.timestamp * 1000 < term.until
                and one.offset >= self._committed.get(partition, 0)
            }
            if is_gone or not left:
                return left
            if not (is_gone := not await context.is_running(earlier)):
                await asyncio.sleep(0.2)
            self._committed = await context.committed(earlier)
        return set()

    def _prepare(self, records: list[Incoming], is_ours: bool) -> tuple[Batch, Outbox]:
        """Records that another model's workers annotate go to the journal alone."""
        batch, annotations, refusals = self._annotator(records)
        tweets, news, bars = (self._context.sender.partitions[source] for source in SOURCES)
        batch.topics, batch.partitions = self._identities.inputs, (tweets, news, bars)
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
