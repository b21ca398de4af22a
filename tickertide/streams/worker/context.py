"""What a worker's parts share."""

import asyncio
from dataclasses import dataclass, field, replace

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import for_code

from tickertide.errors import StateError
from tickertide.operators.loaded_models import Models
from tickertide.records import SOURCES
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import patiently
from tickertide.streams.kafka.control import Control
from tickertide.streams.kafka.identity import identify
from tickertide.streams.kafka.retained import held_records
from tickertide.streams.kafka.sender import Sender
from tickertide.streams.worker.metrics import Metrics
from tickertide.streams.worker.rollout import Rollout, Term


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    models: Models
    sender: Sender
    control: Control
    admin: AIOKafkaAdminClient
    metrics: Metrics
    grace: float  # seconds from a close to the worker's mark
    # Held while the market computes. The annotator starts no batch then: all signals wait for the market.
    market_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def rollout(self) -> Rollout:
        """Call it on the event loop, where the control topic is read."""
        return Rollout.read(self.control)

    def term(self) -> Term:
        return self.rollout().term(self.cluster.generation)

    def lost_journal(self) -> StateError:
        rebuild = f"--replace {self.models.id}.{max(self.rollout().generations, default=0) + 1}"
        return StateError(
            f"{self.cluster.topic('journal')} was deleted, and the market cannot go on without it: "
            f"start the workers with {rebuild} to rebuild it from the retained input"
        )

    async def is_running(self, generation: int) -> bool:
        group = replace(self.cluster, generation=generation).topic("workers")

        async def has_members() -> bool:
            [answer] = await self.admin.describe_consumer_groups([group])
            code, _, _, _, _, members, *_ = answer.groups[0]
            if code:
                raise for_code(code)(group)
            return bool(members)

        return await patiently(has_members, f"group {group}")

    async def committed(self, generation: int) -> dict[TopicPartition, int]:
        group = replace(self.cluster, generation=generation).topic("workers")
        offsets = await patiently(lambda: self.admin.list_consumer_group_offsets(group), f"group {group}")
        return {partition: one.offset for partition, one in offsets.items()}

    async def ends(self) -> dict[tuple[int, int], int]:
        """By source and partition, the offset that a reader must reach to have all the input.

        A partition may end with a transaction marker, which no consumer is given, so its last offset is not asked for.
        """
        ends = {}
        for index, source in enumerate(SOURCES):
            for number in range(self.sender.partitions[source]):
                first, end = await self.extent(source, number)
                ends[index, number] = end - 1 if first < end - 1 else 0
        return ends

    async def extent(self, source: str, partition: int) -> tuple[int, int]:
        return await self.control.extent(TopicPartition(self.cluster.topic(source), partition))

    async def first_arrival(self, source: str, partition: int) -> int | None:
        """When the oldest record that the partition holds reached Kafka."""
        first, _ = await self.extent(source, partition)
        place = TopicPartition(self.cluster.topic(source), partition)
        held = held_records(self.cluster, place, slice(first, first + 2))  # one may be a transaction marker
        return next(iter([one.timestamp * 1000 async for records in held for one in records]), None)

    async def input_ids(self) -> list[str]:
        found = await identify(self.admin, map(self.cluster.topic, SOURCES))
        return [topic.id if (topic := found.get(self.cluster.topic(source))) else "" for source in SOURCES]

    def origin(self, source: str, partition: int, offset: int) -> str:
        return f"{self.cluster.topic(source)}[{partition}]@{offset}"
