"""Notices when one of the worker's topics has been deleted and made again."""

import logging
import time

from tickertide.operators.codec import Format
from tickertide.records import SOURCES
from tickertide.streams.kafka.control import lost_control
from tickertide.streams.kafka.identity import identify
from tickertide.streams.worker.context import Context

log = logging.getLogger(__name__)

JOURNAL_ID = Format("journal", str)  # one a generation
# No topic is deleted, made again and filled past a reader's place in less than the first.
_BUSY_SECONDS, _IDLE_SECONDS = 0.1, 1.0


class Identities:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._names = {context.cluster.topic(name): name for name in (*SOURCES, "journal", "control")}
        self._ids: dict[str, str] = {}
        self._former: set[str] = set()  # another broker may go on giving one for a moment
        self._checked_at = 0.0

    @property
    def inputs(self) -> tuple[str, str, str]:
        return self._ids["tweets"], self._ids["news"], self._ids["bars"]

    async def start(self) -> None:
        while len(self._ids) < len(self._names):  # a broker may not have heard of a new topic yet
            await self._renewed()
        control, suffix = self._context.control, self._context.cluster.suffix
        if not (known := control.get(JOURNAL_ID, suffix)):
            await control.put(JOURNAL_ID, self._ids["journal"], suffix)
        elif known != self._ids["journal"]:
            raise self._context.lost_journal()

    async def renewed(self, has_fetched: bool) -> set[str]:
        """The input topics that are new since the last call. Call it between fetching records and using them."""
        is_due = time.monotonic() > self._checked_at + (_BUSY_SECONDS if has_fetched else _IDLE_SECONDS)
        return await self._renewed() if is_due else set()

    async def _renewed(self) -> set[str]:
        context, renewed, self._checked_at = self._context, set(), time.monotonic()
        for topic, now in (await identify(context.admin, self._names)).items():
            name = self._names[topic]
            if now.id == self._ids.setdefault(name, now.id) or now.id in self._former:
                continue
            if name not in SOURCES:
                raise context.lost_journal() if name == "journal" else lost_control(topic)
            log.warning(
                "%s was deleted and made again: reading it from its start. What it held unread is lost", topic
            )
            self._former.add(self._ids[name])
            await context.sender.repartition(name, now.partitions)
            self._ids[name] = now.id
            renewed.add(topic)
        return renewed
