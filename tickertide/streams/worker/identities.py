"""Notices when one of the worker's topics has been deleted, or made again."""

import asyncio
import logging
import time

from tickertide.operators.codec import Format
from tickertide.records import SOURCES
from tickertide.streams.kafka.control import lost_control
from tickertide.streams.kafka.identity import identify
from tickertide.streams.kafka.topics import ensure_topics
from tickertide.streams.worker.context import Context

log = logging.getLogger(__name__)

JOURNAL_ID = Format("journal", str)  # one a generation
# No topic is deleted, made again and filled past a reader's place in less than the first.
_BUSY_SECONDS, _IDLE_SECONDS = 0.1, 1.0
_ABSENT_SECONDS = 10  # time to make it again, and for a broker that is behind to catch up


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
            found = await identify(self._context.admin, self._names)
            self._ids = {self._names[topic]: now.id for topic, now in found.items() if now}
        control, suffix = self._context.control, self._context.cluster.suffix
        if not (known := control.get(JOURNAL_ID, suffix)):
            await control.put(JOURNAL_ID, self._ids["journal"], suffix)
        elif known != self._ids["journal"]:
            raise self._context.lost_journal()

    async def watch(self) -> None:
        """For ever. Without its journal or the control topic a worker ends. A missing input topic is made again."""
        context, absent_since = self._context, dict[str, float]()
        while True:
            await asyncio.sleep(_IDLE_SECONDS)
            found, time_now = await identify(context.admin, self._names), time.monotonic()
            absent_since = {
                topic: absent_since.get(topic, time_now) for topic, now in found.items() if not now
            }
            for topic, now in found.items():
                name, is_gone = (
                    self._names[topic],
                    time_now > absent_since.get(topic, time_now) + _ABSENT_SECONDS,
                )
                if name not in SOURCES and (is_gone or (now and now.id != self._ids[name])):
                    raise context.lost_journal() if name == "journal" else lost_control(topic)
                if is_gone:
                    await ensure_topics(context.cluster, with_state=False)

    async def renewed(self, has_fetched: bool) -> set[str]:
        """The input topics that are new since the last call. Call it between fetching records and using them."""
        context, renewed = self._context, set[str]()
        if time.monotonic() < self._checked_at + (_BUSY_SECONDS if has_fetched else _IDLE_SECONDS):
            return renewed
        self._checked_at = time.monotonic()
        for topic, now in (await identify(context.admin, map(context.cluster.topic, SOURCES))).items():
            if now and now.id != self._ids[name := self._names[topic]] and now.id not in self._former:
                log.warning(
                    "%s was deleted and made again: reading it from its start. What it held unread is lost",
                    topic,
                )
                await context.sender.repartition(name, now.partitions)
                self._former.add(self._ids[name])
                self._ids[name] = now.id
                renewed.add(topic)
        return renewed
