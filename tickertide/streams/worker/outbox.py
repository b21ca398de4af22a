"""Output records, encoded and keyed, on their way to Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from tickertide.records import Annotation, Opinion, Reject, Signal
from tickertide.streams.kafka.sender import Keyed
from tickertide.streams.worker.context import Context

_encode = msgspec.json.Encoder().encode


class Outbox:
    def __init__(self) -> None:
        self.topics: defaultdict[str, list[Keyed]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self.topics.values()))

    def add(
        self,
        *,
        annotations: Iterable[Annotation] = (),
        rejects: Iterable[Reject] = (),
        signals: Iterable[Signal] = (),
        opinions: Iterable[Opinion] = (),
    ) -> "Outbox":
        self.topics["annotations"] += [(one.id.encode(), _encode(one)) for one in annotations]
        self.topics["rejects"] += [(one.origin.encode(), _encode(one)) for one in rejects]
        self.topics["signals"] += [(one.symbol.encode(), _encode(one)) for one in signals]
        self.topics["opinions"] += [((one.symbol or "*").encode(), _encode(one)) for one in opinions]
        return self

    async def deliver(self, context: Context) -> None:
        """Returns once Kafka has acknowledged everything."""
        filled = {topic: records for topic, records in self.topics.items() if records}
        await asyncio.gather(*(context.sender.send(topic, records) for topic, records in filled.items()))
        for topic, records in filled.items():
            context.metrics.sent.labels(topic).inc(len(records))
