"""When the owner takes a snapshot."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from tickertide.streams.worker.metrics import Metrics
from tickertide.streams.worker.snapshots import Snapshots

_REPEAT_SECONDS = 1.5  # of folding, the most that a successor should have to repeat
_SNAPSHOT_SECONDS = 60


class Saving:
    """Only `encode` holds the market up. The bytes go to Kafka in a task of their own."""

    def __init__(
        self, snapshots: Snapshots, metrics: Metrics, offset: int, encode: Callable[[], Awaitable[bytearray]]
    ) -> None:
        self.unsaved_seconds = 0.0  # of folding
        self._snapshots, self._metrics, self._encode = snapshots, metrics, encode
        self._offset, self._saved_at, self._save_seconds = offset, time.monotonic(), 0.0
        self._task: asyncio.Task[None] | None = None

    async def if_due(self, offset: int) -> None:
        if self._task and self._task.done():
            await self._finish()
        if offset == self._offset:
            self._saved_at = self._metrics.saved_at = time.monotonic()
        elif not self._task and (
            self.unsaved_seconds > max(_REPEAT_SECONDS, 4 * self._save_seconds)
            or time.monotonic() > self._saved_at + _SNAPSHOT_SECONDS
        ):
            await self._start(offset)

    async def now(self, offset: int) -> None:
        await self._finish()
        if offset > self._offset:
            await self._start(offset)
            await self._finish()

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _start(self, offset: int) -> None:
        started, encoded = time.monotonic(), await self._encode()
        self.unsaved_seconds = 0.0

        async def store() -> None:
            await self._snapshots.save(offset, encoded)
            self._offset, self._saved_at = offset, time.monotonic()
            # An outage is no reason to save less often.
            self._save_seconds = min(self._saved_at - started, 2.0)
            self._metrics.snapshot_bytes = len(encoded)

        self._task = asyncio.create_task(store())

    async def _finish(self) -> None:
        if self._task:
            task, self._task = self._task, None
            await task
