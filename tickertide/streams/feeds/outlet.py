"""Where a feed's records go: to Kafka, to files that `replay` and `train` read, or to both."""

import asyncio
import logging
import os
from collections import OrderedDict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from tickertide import limits
from tickertide.records import Source
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.kafka.sender import Sender

log = logging.getLogger(__name__)

Keyed = tuple[str, bytes]  # a post's id or a bar's symbol, and the record
_REMEMBERED_IDS = 50_000


class Outlet:
    def __init__(self, feed: str, sender: Sender | None, folder: Path | None, metrics: FeedMetrics) -> None:
        self._feed = feed
        self._sender = sender
        self._folder = folder
        self._metrics = metrics
        self._sent: OrderedDict[str, None] = OrderedDict()
        self._turn = asyncio.Lock()
        self.delivered = 0

    async def put(self, source: Source, records: Iterable[Keyed]) -> None:
        """Return once the records are safe, so that a cursor may move past them. Repeats are dropped."""
        async with self._turn:
            fresh: list[Keyed] = []
            ids: dict[str, None] = {}
            for key, value in records:
                if len(value) > limits.RECORD_BYTES:
                    self.unusable(f"it has {len(value):,} bytes; the limit is {limits.RECORD_BYTES:,}")
                elif source == "bars":
                    fresh.append((key, value))
                elif key in self._sent or key in ids:
                    self._metrics.skipped("repeat").inc()
                else:
                    fresh.append((key, value))
                    ids[key] = None
            if not fresh:
                return
            if self._folder:
                await asyncio.to_thread(self._append, self._folder / source, [value for _, value in fresh])
            if self._sender:
                await self._sender.send(source, [(key.encode(), value) for key, value in fresh])
            self._sent.update(ids)
            while len(self._sent) > _REMEMBERED_IDS:
                self._sent.popitem(last=False)
            self.delivered += len(fresh)
            self._metrics.records(source).inc(len(fresh))
            self._metrics.last_record.set_to_current_time()

    def unusable(self, cause: object) -> None:
        self._metrics.skipped("unusable").inc()
        log.warning("%s: left out an item: %.200r", self._feed, str(cause))

    def _append(self, folder: Path, values: list[bytes]) -> None:
        """Files are named by the day of writing, so a revised bar is read after the one that it replaces."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"{datetime.now(UTC).date()}-{self._feed}.jsonl").open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a crash cut the last line short
                    file.write(b"\n")
            file.write(b"\n".join(values) + b"\n")
            file.flush()
            os.fsync(file.fileno())
