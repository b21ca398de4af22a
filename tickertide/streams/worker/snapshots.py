"""The market's snapshots: chunks in the snapshots topic, then a checksummed manifest in the control topic."""

import logging
import uuid
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from tickertide.errors import DamagedError, StateError
from tickertide.operators.codec import Codec
from tickertide.operators.market.state import MarketState
from tickertide.records import Signal
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering, patiently, reading
from tickertide.streams.kafka.control import Control
from tickertide.streams.kafka.sender import Sender

log = logging.getLogger(__name__)

_CHUNK_BYTES = 800_000


class Snapshot(Struct):
    """The market after the journal's records before `offset`, whose outputs Kafka has acknowledged."""

    offset: int
    market: MarketState
    board: dict[str, Signal] = {}  # each stock's newest signal


SNAPSHOT = Codec("snapshot", 1, Snapshot)


class Manifest(Struct):
    """The chunks have this manifest's key, and lie from `first` through `last` among those of others."""

    offset: int
    first: int
    last: int
    checksum: str


class _Listed(NamedTuple):
    key: str
    manifest: Manifest


class Snapshots:
    def __init__(self, cluster: Cluster, sender: Sender, control: Control) -> None:
        self._cluster, self._sender, self._control = cluster, sender, control
        self._key = cluster.of_reign("snapshot") + "/"
        self._chunks = TopicPartition(cluster.topic("snapshots"), 0)
        self.journal = TopicPartition(cluster.topic("journal"), 0)

    async def load(self, model: str) -> Snapshot:
        """The newest whole snapshot. A newer format or another model's raises; a damaged one is passed over."""
        async with reading(self._cluster, self._chunks) as consumer:
            await self._control.catch_up()
            start, end = await self._control.extent(self.journal)
            causes = []
            for key, manifest in self._listed():
                try:
                    if not start <= manifest.offset <= end:
                        raise DamagedError(
                            f"the journal holds offsets {start} to {end}, not {manifest.offset}"
                        )
                    snapshot = SNAPSHOT.decode(await self._read(consumer, key, manifest))
                    if snapshot.market.model != model:
                        raise StateError(f"it was made with model {snapshot.market.model}, not {model}")
                except DamagedError as error:
                    log.error("%s is refused: %s", key, error)
                    causes.append((key, error))
                except StateError as error:
                    raise StateError(f"{key} in {self._chunks.topic} is refused: {error}") from None
                else:
                    break
            else:
                if start > 0:
                    raise StateError(
                        f"cannot recover the market: {self.journal.topic} starts at offset {start} and no snapshot "
                        f"is whole ({'; '.join(f'{key}: {error}' for key, error in causes) or 'there is none'}). "
                        "Publish the history again under a new --prefix"
                    )
                snapshot = Snapshot(0, MarketState(model))
        for key, _ in causes:  # so that they do not count among the two that are kept
            await self._control.put(key, None)
        return snapshot

    async def save(self, offset: int, encoded: bytes | bytearray) -> None:
        key = f"{self._key}{offset}-{uuid.uuid4().hex[:8]}"
        chunks = (bytes(encoded[at : at + _CHUNK_BYTES]) for at in range(0, len(encoded), _CHUNK_BYTES))
        places = [(await self._sender.send_to("snapshots", 0, [(key.encode(), one)]))[0] for one in chunks]
        await self._control.put(key, Manifest(offset, places[0], places[-1], xxh3_128_hexdigest(encoded)))
        await self._trim()

    async def _trim(self) -> None:
        """Keep two snapshots, and the journal from the older on.

        The two are chosen from the manifests as they stand now, so a stalled old owner that wakes up
        deletes nothing that its successor needs.
        """
        await self._control.catch_up()
        first_chunk, _ = await self._control.extent(self._chunks)
        listed = self._listed()
        kept = [one for one in listed if one.manifest.first >= first_chunk][:2]
        if len(kept) < 2:
            return
        for key, _ in (one for one in listed if one not in kept):
            await self._control.put(key, None)
        try:
            async with administering(self._cluster) as admin:
                await admin.delete_records(
                    {
                        self.journal: RecordsToDelete(kept[1].manifest.offset),
                        self._chunks: RecordsToDelete(min(one.manifest.first for one in kept)),
                    }
                )
        except (KafkaError, OSError) as error:
            log.warning(
                "could not trim %s, which grows until a later try works: %s", self.journal.topic, error
            )

    def _listed(self) -> list[_Listed]:
        """Newest first."""
        found = [
            _Listed(key, one)
            for key in self._control.keys(self._key)
            if (one := self._control.get(key, Manifest))
        ]
        return sorted(found, key=lambda one: (one.manifest.offset, one.manifest.first), reverse=True)

    async def _read(self, consumer: AIOKafkaConsumer, key: str, manifest: Manifest) -> bytes:
        first, end = await self._control.extent(self._chunks)
        if not first <= manifest.first <= manifest.last < end:
            raise DamagedError("its chunks are gone")
        consumer.seek(self._chunks, manifest.first)
        chunks, offset = [], -1
        while offset < manifest.last:
            try:
                record = await patiently(consumer.getone, self._chunks.topic)
            except OffsetOutOfRangeError:
                raise DamagedError("its chunks are gone") from None
            offset = record.offset
            if record.key == key.encode():
                chunks.append(record.value)
        encoded = b"".join(chunks)
        if xxh3_128_hexdigest(encoded) != manifest.checksum:
            raise DamagedError("its checksum differs")
        return encoded
