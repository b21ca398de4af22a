"""One worker: joins the group, annotates its partitions, and runs the market if it has `tweets` partition 0."""

import asyncio
import logging
import signal
import socket
import sys
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import faust
import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import InconsistentGroupProtocolError, KafkaError
from xxhash import xxh3_64_hexdigest

from tickertide.errors import BrokerError, StateError
from tickertide.operators.annotate.annotator import Annotator
from tickertide.records import SOURCES, Signal
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.engine import load_models, warm_up
from tickertide.streams.kafka.connection import administering, check_reachable
from tickertide.streams.kafka.control import CLOSED, OWNER, STALLED, controlling
from tickertide.streams.kafka.sender import sending
from tickertide.streams.runtime import limit_threads, spare_the_collector
from tickertide.streams.worker.annotate import AnnotateStage
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.fetches import SESSION_SECONDS, Fetch, Group, fetching_app
from tickertide.streams.worker.identities import Identities
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.metrics import Metrics
from tickertide.streams.worker.owner import Owner
from tickertide.streams.worker.pacing import Pacing
from tickertide.streams.worker.rollout import NEVER, Rollout
from tickertide.streams.worker.snapshots import SNAPSHOT
from tickertide.streams.worker.web import serving

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 20
_STUCK_SECONDS = 60
_LAG_SECONDS = 2
_DISAGREES = (
    "the running workers have another model, watchlist or names settings, or are of another release: "
    "start this one with theirs, or stop them all first"
)


@dataclass(frozen=True)
class WorkerSettings:
    data_dir: Path
    web_host: str
    web_port: int
    grace: float
    replaces: str | None


async def run_worker(engine: EngineSettings, cluster: Cluster, settings: WorkerSettings) -> None:
    """Until SIGTERM or SIGINT, on which it drains. A failure raises, with nothing unfinished committed."""
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    await check_reachable(cluster)
    models = load_models(engine)
    limit_threads(engine.threads)
    warm_up(models)  # compiling must not come out of a failover's time
    spare_the_collector()
    sys.setswitchinterval(0.001)  # a record passes four threads, and each would wait 5 ms for its turn
    async with sending(cluster) as sender, controlling(cluster, sender) as control:
        number = Rollout.read(control).choose(models.id, settings.replaces, is_packaged=engine.model is None)
    cluster = replace(cluster, generation=number)
    async with (
        sending(cluster, with_state=True) as sender,
        controlling(cluster, sender) as control,
        administering(cluster) as admin,
    ):
        context = Context(cluster, models, sender, control, admin, Metrics(models.id), settings.grace)
        await (identities := Identities(context)).start()
        worker = Worker(context, identities, engine, settings)
        async with serving(worker, context.metrics.registry, settings.web_host, settings.web_port):
            log.info("model %s, serving on %s:%d", models.id, settings.web_host, settings.web_port)
            await worker.run()


class Worker:
    def __init__(
        self, context: Context, identities: Identities, engine: EngineSettings, settings: WorkerSettings
    ) -> None:
        self._context, self._identities, self._settings = context, identities, settings
        tweets, news, bars = (context.sender.partitions[source] for source in SOURCES)
        annotator = Annotator.of(context.models, engine, (tweets, news, bars), context.metrics.timer)
        self._stage = AnnotateStage(annotator, context, identities)
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._joined = False
        # Its partitions, and the next offset of those that it has read from since the last rebalance.
        self._read: dict[TopicPartition, int | None] = {}
        self._busy_since: float | None = None
        self._owner: tuple[Owner, asyncio.Task[None]] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

        formats = JOURNAL.version, SNAPSHOT.version
        mentions = [engine.symbols, engine.names, engine.company_list, engine.names_in_tweets]
        agreed = xxh3_64_hexdigest(
            msgspec.json.encode([formats, context.models.id, *mentions], order="sorted")
        )
        group = Group(context.cluster, f"tickertide-{agreed}", self._held, self._renewed, self._end)
        self._app, self._consumer = fetching_app(group, str(settings.data_dir))
        inputs = self._app.topic(*map(context.cluster.topic, SOURCES))
        self._app.agent(inputs, name="annotate")(self._annotate)
        self._app.on_partitions_assigned.connect(self._assigned, weak=False)

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._end, None)
        for work in (
            self._run_faust(),
            self._follow_control(),
            self._join(),
            self._watch_lag(),
            self._identities.watch(),
        ):
            self._start(work)
        await self._ended
        log.info("draining")
        try:
            await asyncio.wait_for(self._drain(), _DRAIN_SECONDS)
        except TimeoutError:
            log.warning("stopping before Kafka answered; the next worker will do the rest again")

    def unhealthy(self) -> str | None:
        for stage, since in (
            ("annotator", self._busy_since),
            ("market", self._owner and self._owner[0].moved_at),
        ):
            if since and time.monotonic() - since > _STUCK_SECONDS:
                return f"the {stage} has made no progress for {time.monotonic() - since:.0f} s"
        return None

    def unready(self) -> str | None:
        if self._ended.done():
            return "draining"
        if not self._joined:
            return "joining the group"
        if self._context.term().since == NEVER:
            return "catching up with the retained input"
        return "recovering the market" if self._owner and self.board() is None else self.unhealthy()

    def board(self) -> dict[str, Signal] | None:
        recovered = self._owner and self._owner[0].recovered
        return recovered.board if recovered else None

    def owner_url(self) -> str | None:
        return None if self._owner else self._context.control.get(OWNER, self._context.cluster.suffix)

    async def _annotate(self, fetches: faust.StreamT[Fetch]) -> None:
        async for fetch in fetches:
            if fetch.start():
                self._busy_since = time.monotonic()
                try:
                    await self._stage(fetch.records)
                except Exception as error:
                    self._end(error)
                    continue
                self._busy_since = None
                fetch.finish()
                self._read |= {one: records[-1].offset + 1 for one, records in fetch.records.items()}

    async def _watch_lag(self) -> None:
        while True:
            with suppress(TimeoutError):  # a partition may have gone with its topic
                await asyncio.wait_for(self._measure_lag(), _DRAIN_SECONDS)
            await asyncio.sleep(_LAG_SECONDS)

    async def _measure_lag(self) -> None:
        """It asks the broker, since a paused or stuck consumer does not learn where its partitions end."""
        context = self._context
        committed = await context.committed(context.cluster.generation) if None in self._read.values() else {}
        for partition in list(self._read):
            first, end = await context.control.extent(partition)
            if partition in self._read:
                read = max(self._read[partition] or committed.get(partition, 0), first)
                source = partition.topic.removeprefix(context.cluster.prefix)
                context.metrics.lag.labels(source, partition.partition).set(max(end - read, 0))

    async def _assigned(self, *arguments: Any, **_: Any) -> None:
        _app, partitions = arguments
        self._joined, self._read = True, {TopicPartition(*one): None for one in partitions}
        self._context.metrics.unassigned()
        owns = (self._context.cluster.topic("tweets"), 0) in partitions
        log.info("working on %d partitions%s", len(partitions), " and the market" if owns else "")
        if owns and not self._owner:
            owner = Owner(self._context, self._url())
            self._owner = owner, self._start(owner.run())
        elif self._owner and not owns:
            self._owner[1].cancel()
            self._owner = None

    async def _join(self) -> None:
        """A worker that was just killed stays in the group for a session, so disagreement gets that long."""
        refused_at = None
        while not self._joined:
            await asyncio.sleep(0.2)
            try:
                await self._consumer.raise_join_error()
            except InconsistentGroupProtocolError:
                refused_at = refused_at or time.monotonic()
                if time.monotonic() > refused_at + SESSION_SECONDS + 2:
                    raise StateError(_DISAGREES) from None
            except KafkaError as error:
                raise BrokerError(f"Kafka refused group {self._app.conf.id}: {error}") from None

    async def _run_faust(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()

    async def _follow_control(self) -> None:
        while True:
            await self._context.control.poll()

    async def _drain(self) -> None:
        if self._joined:
            await self._consumer.drain()
        if self._owner:
            self._owner[0].stopping = True
            await self._owner[1]
        await self._consumer.leave()

    def _held(self) -> set[TopicPartition]:
        control, suffix = self._context.control, self._context.cluster.suffix
        return set() if control.get(STALLED, suffix) else self._stage.pacing.held(control.day(CLOSED, suffix))

    async def _renewed(self, has_fetched: bool) -> set[str]:
        if topics := await self._identities.renewed(has_fetched):
            self._read |= {partition: None for partition in self._read if partition.topic in topics}
            self._stage.pacing = Pacing()
        return topics

    def _url(self) -> str:
        host = self._settings.web_host
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        return f"http://{host}:{self._settings.web_port}"

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Its failure ends the worker."""

        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and task.exception():
                self._end(task.exception())

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    def _end(self, error: BaseException | None) -> None:
        if isinstance(error, BrokerError) and error.code == InconsistentGroupProtocolError.errno:
            error = StateError(_DISAGREES)
        if not self._ended.done():
            self._ended.set_exception(error) if error else self._ended.set_result(None)
