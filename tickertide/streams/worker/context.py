"""What a worker's parts share."""

import asyncio
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from tickertide.operators.loaded_models import Models
from tickertide.settings import Cluster
from tickertide.streams.kafka.control import Control
from tickertide.streams.kafka.sender import Sender
from tickertide.streams.worker.metrics import Metrics
from tickertide.streams.worker.rollout import Term, term


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    models: Models
    sender: Sender
    control: Control
    metrics: Metrics
    grace: float  # seconds from a close to the worker's mark
    # Held while the market computes. The annotator starts no batch then: all signals wait for the market.
    market_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def term(self) -> Term:
        """Call it on the event loop, where the control topic is read."""
        return term(self.control, self.cluster.reign)

    async def extent(self, source: str, partition: int) -> tuple[int, int]:
        return await self.control.extent(TopicPartition(self.cluster.topic(source), partition))

    def origin(self, source: str, partition: int, offset: int) -> str:
        return f"{self.cluster.topic(source)}[{partition}]@{offset}"
