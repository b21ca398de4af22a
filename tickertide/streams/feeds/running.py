"""Sets a feed up with its keys, destination and metrics, and runs it until it is told to stop."""

import asyncio
import ipaddress
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.metadata import version

import aiohttp
import xxhash
from platformdirs import user_state_path
from yarl import URL

from tickertide.errors import InputError
from tickertide.settings import Cluster
from tickertide.streams.feeds.destination import Destination
from tickertide.streams.feeds.link import TRANSIENT, FeedError, Link
from tickertide.streams.feeds.metrics import FeedMetrics
from tickertide.streams.feeds.outlet import Outlet
from tickertide.streams.kafka.sender import sending

log = logging.getLogger(__name__)


def key_from(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(f"{variable} is not set: put the vendor's key in that environment variable")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise InputError(f"{variable} holds more than a key: copy it again, with no spaces")
    return key


def checked_url(option: str, written: str, secure: str, carries_key: bool = False) -> str:
    """`secure` is the scheme with TLS. A key travels without it only to this machine."""
    try:
        url = URL(written.strip())
        if url.scheme not in (secure, secure[:-1]) or not url.host:
            raise ValueError
    except ValueError:
        raise InputError(f"{option} must be an address that starts with {secure}://") from None
    if carries_key and url.scheme != secure and not _is_loopback(url.host):
        raise InputError(f"{option} would send the key unencrypted: use {secure}://")
    return written.strip()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


@asynccontextmanager
async def linking(
    name: str, to: Destination, cluster: Cluster, secrets: Sequence[str] = ()
) -> AsyncIterator[Link]:
    async with AsyncExitStack() as stack:
        metrics = FeedMetrics(name)
        if to.metrics_port:
            await stack.enter_async_context(metrics.served(to.metrics_host, to.metrics_port))
        if to.folder:
            to.folder.mkdir(parents=True, exist_ok=True)
        sender = await stack.enter_async_context(sending(cluster)) if to.kafka else None
        http = aiohttp.ClientSession(
            headers={"User-Agent": f"tickertide/{version('tickertide')}"},
            timeout=aiohttp.ClientTimeout(connect=30, sock_read=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 19,  # a streamed line may be twice this
        )
        await stack.enter_async_context(http)
        where = f"{cluster.broker} {cluster.prefix}" if to.kafka else to.folder and to.folder.resolve()
        tag = xxhash.xxh32_hexdigest(os.fsencode(str(where)))
        stem = (to.data_dir or user_state_path("tickertide")) / f"{name}-{tag}"
        log.info("%s: writing to %s", name, f"Kafka at {cluster.broker}" if to.kafka else to.folder)
        yield Link(name, http, Outlet(name, sender, to.folder, metrics), metrics, stem, secrets)


def run_feed(
    name: str,
    to: Destination,
    cluster: Cluster,
    follow: Callable[[Link], Awaitable[None]],
    secrets: Sequence[str] = (),
) -> None:
    """Return when `follow` does, or at Ctrl-C or SIGTERM with the cursors saved."""

    async def run() -> None:
        task = asyncio.current_task()
        assert task
        with suppress(NotImplementedError):  # Windows has no such handlers
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        async with linking(name, to, cluster, secrets) as link:
            try:
                await follow(link)
            except TRANSIENT as error:
                raise FeedError(f"{name} gave up: {link.cause(error)}; try again later") from None
            finally:
                if link.outlet.delivered:
                    log.info("%s: delivered %s records", name, f"{link.outlet.delivered:,}")

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(run())
