"""The market's snapshots: chunks in the snapshots topic, then a checksummed manifest in the control topic."""

import logging
import uuid

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from tickertide.errors import DamagedError, StateError
from tickertide.operators.codec import Format
from tickertide.operators.market.state import MarketState
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering
from tickertide.streams.kafka.control import Control, lost_control
from tickertide.streams.kafka.retained import held_records
from tickertide.streams.kafka.sender import Sender
from tickertide.streams.worker import upgrades

log = logging.getLogger(__name__)

_CHUNK_BYTES = 800_000


class Snapshot(Struct):
    """The market after the journal's records before `offset`, whose outputs Kafka has acknowledged."""

    offset: int
    market: MarketState
    board: bytes = b"{}"  # each stock's newest signal, as JSON, so that signals can gain fields


SNAPSHOT = Format("snapshot", Snapshot, (upgrades.snapshot_1_to_2,))


class Manifest(Struct):
    """The chunks have this manifest's key, and lie from `first` through `last` among those of others."""

    offset: int
    first: int
    last: int
    checksum: str


MANIFEST = Format("snapshot", Manifest)


class Snapshots:
    def __init__(self, cluster: Cluster, sender: Sender, control: Control) -> None:
        self._cluster, self._sender, self._control = cluster, sender, control
        self._chunks = TopicPartition(cluster.topic("snapshots"), 0)
        self.journal = TopicPartition(cluster.topic("journal"), 0)

    async def load(self) -> Snapshot | None:
        """The newest whole snapshot that the journal goes on from, or None if the journal is whole."""
        await self._control.catch_up()
        start, end = await self._control.extent(self.journal)
        snapshot, damaged = await self.newest(range(start, end + 1))
        if start > 0 and not snapshot:
            if not damaged:
                raise lost_control(self._cluster.topic("control"))
            causes = "; ".join(f"snapshot{name}: {error}" for name, error in damaged.items())
            raise StateError(
                f"cannot recover the market: {self.journal.topic} starts at offset {start} and no snapshot "
                f"is whole ({causes}). Publish the history again under a new --prefix"
            )
        for name in damaged:  # so that they do not count among the two that are kept
            await self._control.put(MANIFEST, None, name)
        return snapshot

    def age(self) -> float:
        """Seconds since the newest was saved."""
        return min((self._control.age(MANIFEST, name) for name, _ in self._listed()), default=0)

    async def outrun_the_journal(self) -> bool:
        """Then it was made again, since nothing else shortens it."""
        await self._control.catch_up()
        offset = max((manifest.offset for _, manifest in self._listed()), default=0)
        return offset > (await self._control.extent(self.journal))[1]

    async def newest(self, offsets: range = range(2**62)) -> tuple[Snapshot | None, dict[str, DamagedError]]:
        """The newest whole snapshot, and what is wrong with those after it. A newer format raises."""
        damaged: dict[str, DamagedError] = {}
        for name, manifest in self._listed():
            try:
                if manifest.offset not in offsets:
                    raise DamagedError(
                        f"the journal holds offsets {offsets[0]} to {offsets[-1]}, not {manifest.offset}"
                    )
                return SNAPSHOT.decode(await self._read(name, manifest)), damaged
            except DamagedError as error:
                log.error("snapshot%s is refused: %s", name, error)
                damaged[name] = error
            except StateError as error:
                raise StateError(f"snapshot{name} in {self._chunks.topic} is refused: {error}") from None
        return None, damaged

    async def save(self, offset: int, encoded: bytes | bytearray) -> None:
        name = f"{self._cluster.suffix}/{offset}-{uuid.uuid4().hex[:8]}"
        key = (MANIFEST.kind + name).encode()
        chunks = (bytes(encoded[at : at + _CHUNK_BYTES]) for at in range(0, len(encoded), _CHUNK_BYTES))
        places = [(await self._sender.send_to("snapshots", 0, [(key, one)]))[0] for one in chunks]
        await self._control.put(
            MANIFEST, Manifest(offset, places[0], places[-1], xxh3_128_hexdigest(encoded)), name
        )
        await self._trim()

    async def _trim(self) -> None:
        """Keep two snapshots, and the journal from the older on.

        The two are chosen from the manifests as they stand now, so a stalled old owner that wakes up
        deletes nothing that its successor needs.
        """
        await self._control.catch_up()
        first_chunk, _ = await self._control.extent(self._chunks)
        listed = self._listed()
        kept = [manifest for _, manifest in listed if manifest.first >= first_chunk][:2]
        if len(kept) < 2:
            return
        for name in (name for name, manifest in listed if manifest not in kept):
            await self._control.put(MANIFEST, None, name)
        try:
            async with administering(self._cluster) as admin:
                await admin.delete_records(
                    {
                        self.journal: RecordsToDelete(kept[1].offset),
                        self._chunks: RecordsToDelete(min(one.first for one in kept)),
                    }
                )
        except (KafkaError, OSError) as error:
            log.warning(
                "could not trim %s, which grows until a later try works: %s", self.journal.topic, error
            )

    def _listed(self) -> list[tuple[str, Manifest]]:
        """Newest first."""
        found = self._control.all(MANIFEST, f"{self._cluster.suffix}/")
        return sorted(found.items(), key=lambda one: (one[1].offset, one[1].first), reverse=True)

    async def _read(self, name: str, manifest: Manifest) -> bytes:
        key, offsets = (MANIFEST.kind + name).encode(), slice(manifest.first, manifest.last + 1)
        held = held_records(self._cluster, self._chunks, offsets)
        encoded = b"".join([one.value async for records in held for one in records if one.key == key])
        if xxh3_128_hexdigest(encoded) != manifest.checksum:
            raise DamagedError("its checksum differs" if encoded else "its chunks are gone")
        return encoded
