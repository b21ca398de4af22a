import asyncio
import inspect
import json
from contextlib import asynccontextmanager
from datetime import datetime

import pytest

from tests.streams.feeds.vendors import KEY, SECRET, TOKEN
from tickertide.operators.trading_days import to_micros
from tickertide.settings import Cluster
from tickertide.streams.feeds.destination import Destination
from tickertide.streams.feeds.running import linking


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run this folder's `async def` tests."""
    if test := inspect.iscoroutinefunction(pyfuncitem.obj) and pyfuncitem.obj:
        arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
        asyncio.run(asyncio.wait_for(test(**arguments), 180))
        return True
    return None


class Bench:
    """Runs a feed into files, on a clock that the test sets. Waits are noted and cut short."""

    def __init__(self, folder):
        self.out, self.state = folder / "out", folder / "state"
        self.waits = []
        self.set_time("2025-03-04T15:05:00Z")

    def set_time(self, time):
        self.now = to_micros(datetime.fromisoformat(time))

    @asynccontextmanager
    async def linked(self):
        async def sleep(seconds):
            self.waits.append(seconds)
            await asyncio.sleep(0.005)

        async with linking(
            "test", Destination(self.out, False, self.state), Cluster(), (KEY, SECRET, TOKEN)
        ) as link:
            link.now, link.sleep, self.link = lambda: self.now, sleep, link
            yield link

    @asynccontextmanager
    async def running(self, feed):
        async with self.linked() as link:
            self._task = asyncio.create_task(feed(link).run())
            try:
                yield
            finally:
                self._task.cancel()
                await asyncio.wait([self._task])

    async def run(self, feed, until=lambda: False):
        async with self.running(feed):
            await self.until(until)

    async def until(self, condition):
        """Raises what the feed raised, if it ended."""
        async with asyncio.timeout(20):
            while not condition():
                if self._task.done():
                    self._task.result()
                await asyncio.sleep(0.005)

    def records(self, source):
        text = "".join(path.read_text() for path in sorted(self.out.glob(f"{source}/*")))
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def metric(self, name, **labels):
        return self.link.metrics.registry.get_sample_value(
            f"tickertide_feed_{name}", {"feed": "test", **labels}
        )


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
