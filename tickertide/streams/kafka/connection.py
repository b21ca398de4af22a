"""Reaching a cluster: TLS and SASL, a first check that names what is wrong, and waiting out an outage."""

import asyncio
import logging
import math
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, client, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tickertide.errors import BrokerError, InputError
from tickertide.settings import Cluster

T = TypeVar("T")
log = logging.getLogger(__name__)

REQUEST_TIMEOUT_MS = 20_000
OUT_OF_RANGE = errors.OffsetOutOfRangeError.errno
_STARTUP_SECONDS = 10
_said_at = -math.inf

# aiokafka has no option for this. Its clients would make a deleted topic again, with the broker's defaults.
client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def security(cluster: Cluster) -> dict[str, Any]:
    """aiokafka's arguments for the cluster's TLS and SASL."""
    context = None
    if cluster.tls:
        try:
            context = ssl.create_default_context(cafile=cluster.tls_ca)
            if cluster.tls_cert:
                context.load_cert_chain(cluster.tls_cert, cluster.tls_key, password="")
        except OSError as error:
            files = ", ".join(str(one) for one in (cluster.tls_ca, cluster.tls_cert, cluster.tls_key) if one)
            raise InputError(f"cannot load the TLS files ({files}): {error.strerror}") from None
    transport = "SSL" if context else "PLAINTEXT"
    return {
        "security_protocol": f"SASL_{transport}" if cluster.sasl_mechanism else transport,
        "ssl_context": context,
        "sasl_mechanism": cluster.sasl_mechanism or "PLAIN",
        "sasl_plain_username": cluster.sasl_username,
        "sasl_plain_password": cluster.sasl_password,
    }


def client_options(cluster: Cluster) -> dict[str, Any]:
    return {
        "bootstrap_servers": cluster.broker.split(","),
        "client_id": "tickertide",
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        **security(cluster),
    }


async def check_reachable(cluster: Cluster) -> None:
    """Raise BrokerError with the cause, which aiokafka's clients only log. A starting broker gets a moment."""
    deadline = time.monotonic() + _STARTUP_SECONDS
    while True:
        for address in cluster.broker.split(","):
            host, _, port = address.rpartition(":")
            try:
                connection = await create_conn(
                    host.strip("[]"), int(port), request_timeout_ms=5000, **security(cluster)
                )
            except ssl.SSLError as error:
                cause = getattr(error, "verify_message", None) or error.reason
                raise BrokerError(f"TLS with Kafka at {address} failed: {cause}; check --tls-ca") from None
            except errors.BrokerResponseError as error:
                raise BrokerError(f"Kafka at {address} refused the login: {error}") from None
            except (ConnectionRefusedError, OverflowError):
                problem = "nothing listens there; start one with `tickertide kafka`, or check --broker"
            except (OSError, errors.KafkaError) as error:
                problem = f"{str(error) or 'no answer'}; check --broker and the TLS and SASL options"
            else:
                connection.close()
                return
        if time.monotonic() > deadline:
            raise BrokerError(f"cannot reach Kafka at {cluster.broker}: {problem}")
        await asyncio.sleep(0.5)


async def patiently(attempt: Callable[[], Awaitable[T]], doing: str) -> T:
    """Repeat `attempt` for as long as the cluster is away. What no wait can mend raises BrokerError."""
    while True:
        try:
            return await attempt()
        except (errors.KafkaError, OSError) as error:
            if isinstance(error, errors.BrokerResponseError) and not error.retriable:
                raise BrokerError(f"Kafka refused {doing}: {error}", error.errno) from None
            say_waiting(f"{doing}: {error}")
            await asyncio.sleep(0.5)


def say_waiting(detail: str) -> None:
    """At most twice a minute, however many tasks wait."""
    global _said_at
    if time.monotonic() > _said_at + 30:
        _said_at = time.monotonic()
        log.warning("Kafka is away or starting; waiting for it (%s)", detail)


async def let_go(stopping: Awaitable[None]) -> None:
    """With the broker away, stopping a client may hang or raise. Nothing depends on it: all was awaited."""
    await asyncio.wait([asyncio.gather(stopping, return_exceptions=True)], timeout=2)


@asynccontextmanager
async def administering(cluster: Cluster) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(cluster))
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def reading(cluster: Cluster, *partitions: TopicPartition) -> AsyncIterator[AIOKafkaConsumer]:
    """A groupless consumer. The caller seeks; an offset that is gone raises, rather than being skipped."""
    consumer = AIOKafkaConsumer(
        **client_options(cluster),
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        max_partition_fetch_bytes=4 << 20,
    )
    try:
        await patiently(consumer.start, "a connection")
        consumer.assign(partitions)
        yield consumer
    finally:
        await let_go(consumer.stop())


async def fetch_fresh(
    consumer: AIOKafkaConsumer, milliseconds: int, most: int, held: Set[TopicPartition] = frozenset()
) -> dict[TopicPartition, list[ConsumerRecord]]:
    """Like `getmany`, on all but the `held` partitions.

    Once it has caught up, nothing is fetched ahead. Such a fetch would return with the first record to arrive,
    and all that came during the caller's work would wait out one more round.
    """
    consumer.pause(*(consumer.assignment() & held))
    consumer.resume(*(consumer.paused() - held))
    fetched = await consumer.getmany(timeout_ms=milliseconds, max_records=most)
    if fetched and all(records[-1].offset + 1 == consumer.highwater(one) for one, records in fetched.items()):
        consumer.pause(*consumer.assignment())
    return fetched


async def extent(consumer: AIOKafkaConsumer, partition: TopicPartition) -> tuple[int, int]:
    """A partition's first retained offset, and the one after its last."""

    async def ask() -> tuple[int, int]:
        first, end = await consumer.beginning_offsets([partition]), await consumer.end_offsets([partition])
        return first[partition], end[partition]

    return await patiently(ask, f"the offsets of {partition.topic}")
