"""The demo: some weeks of an invented market at full speed, then one day as it unfolds on the board."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from datetime import date
from pathlib import Path

from tickertide.cli.progress import showing_progress
from tickertide.cli.screen import STOP_SIGNALS, on_terminal, showing, until_stopped
from tickertide.errors import TickertideError
from tickertide.operators.trading_days import MINUTE, to_day
from tickertide.records import SOURCES, Opinion, Signal
from tickertide.settings import Cluster
from tickertide.staging import staging_folder
from tickertide.streams.board.board import INVENTED_PREFIX, Board, Ranking
from tickertide.streams.board.watching import watching
from tickertide.streams.invented.intraday import PAST_DAYS, events, steps
from tickertide.streams.invented.market import invented_days
from tickertide.streams.kafka.control import controlling
from tickertide.streams.kafka.local import free_port, running_broker
from tickertide.streams.kafka.sender import sending

_TWEETS_A_DAY = 200


class DemoDay:
    def __init__(self, seed: int, model: Path | None, rank: Ranking, seconds: float) -> None:
        print("This market is invented: its companies, posts and prices mean nothing.", flush=True)
        *self._past, self._today = invented_days(seed, days=PAST_DAYS + 1, tweets=_TWEETS_A_DAY)
        self._steps = list(steps(self._today, (3 if on_terminal() or seconds else 195) * MINUTE))
        self._model, self._rank, self._pause = model, rank, seconds / len(self._steps)
        self._board = Board("INVENTED MARKET")
        for number in STOP_SIGNALS:  # so that the terminal, the processes and the files are all put back
            signal.signal(number, lambda number, _: sys.exit(128 + number))

    def in_process(self) -> None:
        from tickertide.streams.engine import Engine
        from tickertide.streams.runtime import limit_threads

        with showing_progress() as progress:
            progress("loading; a first run also compiles", 0, len(self._past))
            engine = Engine(self._model)
            limit_threads(1)
            for done, day in enumerate(self._past, 1):
                engine.feed(tweets=day.tweets, news=day.news, bars=day.bars)
                engine.close(day.day)
                progress("reading its past days", done, len(self._past))
        counts = Counter(dict.fromkeys((*SOURCES, "signals", "rejects"), 0))
        with showing(self._board, self._rank) as draw:
            for step in self._steps:
                due = time.monotonic() + self._pause
                fed = engine.feed(
                    **{name: [one.value for one in step if one.source == name] for name in SOURCES}
                )
                output = engine.close(self._today.day) if step is self._steps[-1] else engine.live()
                counts.update(one.source for one in step)
                counts.update(signals=len(output.signals), rejects=len(fed.rejects))
                self._board.add([*output.signals, *output.opinions])
                self._board.count(dict(counts))
                draw()
                time.sleep(max(due - time.monotonic(), 0))

    def through_kafka(self) -> None:
        port = free_port()
        cluster = Cluster(f"127.0.0.1:{port}", f"{INVENTED_PREFIX}.", partitions=2)
        print(f"Starting Kafka on {cluster.broker} and a worker. A first run fetches Kafka.", file=sys.stderr)
        with (
            staging_folder() as folder,
            running_broker(port, Path(folder, "kafka")) as broker,
        ):
            try:
                with self._worker(cluster, folder) as worker:
                    until_stopped(self._stream(cluster, broker, worker, Path(folder, "worker.log")))
            finally:
                broker.kill()  # its data is about to be deleted

    @contextmanager
    def _worker(self, cluster: Cluster, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
        options = ["--broker", cluster.broker, "--prefix", cluster.prefix, "--partitions", cluster.partitions]
        options += ["--data-dir", folder / "worker", "--web-port", free_port()]
        options += ["--model", self._model] if self._model else []
        # The user's settings are for their own cluster and watchlist.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("TICKERTIDE_")
        }
        command = [sys.executable, "-m", "tickertide", "worker", *map(str, options)]
        with (
            (folder / "worker.log").open("wb") as log,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
            ) as worker,
        ):
            try:
                yield worker
            finally:
                worker.kill()

    async def _stream(
        self, cluster: Cluster, broker: subprocess.Popen[bytes], worker: subprocess.Popen[bytes], log: Path
    ) -> None:
        play = asyncio.ensure_future(self._play(cluster))
        try:
            while not (await asyncio.wait([play], timeout=0.5))[0]:
                if broker.poll() is not None:
                    raise TickertideError("the demo's Kafka has ended")
                if worker.poll() is not None:
                    raise TickertideError(f"the demo's worker has ended: {_last_words(log)}")
            await play
        finally:
            play.cancel()
            await asyncio.wait([play])

    async def _play(self, cluster: Cluster) -> None:
        async with (
            sending(cluster) as sender,
            controlling(cluster, sender) as control,
            aclosing(watching(cluster, self._board)) as updates,
        ):

            async def send_today() -> None:
                for step in self._steps:
                    await control.publish((one.source, one.key, one.value) for one in step)
                    await asyncio.sleep(self._pause)
                await control.publish([to_day(self._today.day)])

            for day in self._past:
                records = ((one.source, one.key, one.value) for one in events(day, minutes=False))
                await control.publish([*records, to_day(day.day)])
            with showing_progress() as progress:
                while not self._has_closed(self._past[-1].day):
                    await anext(updates)
                    newest = self._board.newest()
                    done = sum(day.day <= newest.day for day in self._past) if newest else 0
                    progress("the worker reads its past days", done, len(self._past))
            sent = asyncio.ensure_future(send_today())
            try:
                with showing(self._board, self._rank, plain_seconds=2) as draw:
                    while not self._has_closed(self._today.day):
                        await anext(updates)
                        if on_terminal() or not self._has_closed(self._past[-1].day):
                            draw()
                        if sent.done():
                            sent.result()
                    await anext(updates)  # for the rest of the close's opinions
            finally:
                sent.cancel()

    def _has_closed(self, day: date) -> bool:
        shown: list[Signal | Opinion] = [*self._board.signals.values(), *self._board.opinions()[:1]]
        closed = [one for one in shown if (one.day, one.kind) == (day, "close")]
        return len(closed) > len(self._today.bars)


def _last_words(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("tickertide: ")
