"""Deals the input partitions out to the workers, and with `tweets` partition 0, the market."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata

from tickertide.records import SOURCES
from tickertide.settings import Cluster


class Assignor(AbstractPartitionAssignor):
    """Evenly, and the market stays where it is. Faust's own gives four partitions to three workers as 2, 2, 0."""

    name = ""  # Kafka admits a member only if this is the same as the others'

    def __init__(self, cluster: Cluster, protocol: str) -> None:
        self.name = protocol
        self._topics = [cluster.topic(source) for source in SOURCES]
        self._owner_since = 0

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(0, list(topics), self._owner_since.to_bytes(8))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, ConsumerProtocolMemberAssignment]:
        # The newest claim comes first: an older one is that of a stalled owner that was replaced.
        order = sorted(members, key=lambda member: (members[member].user_data, member), reverse=True)
        partitions = [
            (topic, number)
            for topic in self._topics
            for number in sorted(cluster.partitions_for_topic(topic) or ())
        ]
        dealt = {}
        for place, member in enumerate(order):
            hand = partitions[place :: len(order)]
            by_topic = [(topic, [number for its, number in hand if its == topic]) for topic in self._topics]
            dealt[member] = ConsumerProtocolMemberAssignment(0, by_topic, b"")
        return dealt

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._owner_since = time.time_ns() if (self._topics[0], 0) in assignment.partitions() else 0
