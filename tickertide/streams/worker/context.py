"""What a worker's parts share."""

from dataclasses import dataclass

from tickertide.operators.loaded_models import Models
from tickertide.settings import Cluster
from tickertide.streams.kafka.control import Control
from tickertide.streams.kafka.sender import Sender
from tickertide.streams.worker.metrics import Metrics


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    models: Models
    sender: Sender
    control: Control
    metrics: Metrics
    grace: float  # seconds from a close to the worker's mark

    def origin(self, source: str, partition: int, offset: int) -> str:
        return f"{self.cluster.topic(source)}[{partition}]@{offset}"
