"""The topics, what they are made with, and the check of those that were made ahead."""

import asyncio
import logging
from contextlib import suppress
from functools import cache

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tickertide.errors import BrokerError
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering, check_reachable, patiently

log = logging.getLogger(__name__)

_REPLICAS = 3
# A cluster that sets one of these to N is meant to have N brokers or more.
_REPLICA_SETTINGS = ("default.replication.factor", "offsets.topic.replication.factor", "min.insync.replicas")
_DAY = 86_400_000
_OUTPUT = {"retention.ms": str(30 * _DAY)}
# The broker's clock tells records that arrived live from history, and what lies in the future.
_INPUT = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": str(4 << 20)}
_TRIMMED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}

# Recovery depends on these, and on each having one partition.
_INTERNAL = {"journal": _TRIMMED, "snapshots": _TRIMMED, "control": _COMPACTED}
CONFIGS = {
    # A new model rebuilds its z-scores and price windows from these.
    "tweets": {**_INPUT, "retention.ms": str(45 * _DAY)},
    "news": {**_INPUT, "retention.ms": str(45 * _DAY)},
    "bars": {**_INPUT, "retention.ms": str(120 * _DAY)},
    **dict.fromkeys(("annotations", "signals", "opinions", "rejects"), _OUTPUT),
    "journal": {**_TRIMMED, "segment.bytes": str(64 << 20)},
    "snapshots": {**_TRIMMED, "segment.bytes": str(64 << 20)},
    "control": {**_COMPACTED, "segment.bytes": str(1 << 20)},
}


class _Overtaken(Exception):
    """A topic that was missing a moment ago has been made."""


async def ensure_topics(cluster: Cluster, *, with_state: bool = True) -> dict[str, int]:
    """Create the topics that are missing, and return every topic's number of partitions.

    Only a worker needs its generation's state, and another generation's may have been deleted.
    """
    wanted = [name for name in CONFIGS if with_state or name not in ("journal", "snapshots")]
    await check_reachable(cluster)

    async def attempt() -> dict[str, int]:
        async with administering(cluster) as admin:
            while missing := await _missing(admin, cluster, wanted):
                with suppress(_Overtaken):
                    await _create(admin, cluster, missing)
                await asyncio.sleep(0.05)  # the brokers learn of new topics a moment later
            partitions, replicas, names = {}, {}, {cluster.topic(name): name for name in wanted}
            for topic in await admin.describe_topics(list(names)):
                if topic["error_code"]:
                    raise errors.for_code(topic["error_code"])(topic["topic"])
                partitions[names[topic["topic"]]] = len(topic["partitions"])
                replicas[topic["topic"]] = min(len(one["replicas"]) for one in topic["partitions"])
            await _check_internal(admin, cluster, partitions)
            await _check_replicas(admin, cluster, replicas)
            return partitions

    try:
        return await asyncio.wait_for(patiently(attempt, "the topics"), 30)
    except TimeoutError:
        raise BrokerError(
            f"Kafka at {cluster.broker} does not list its topics: check the TLS and SASL options"
        ) from None


async def _missing(admin: AIOKafkaAdminClient, cluster: Cluster, names: list[str]) -> list[str]:
    existing = await admin.list_topics()
    return [name for name in names if cluster.topic(name) not in existing]


async def _create(admin: AIOKafkaAdminClient, cluster: Cluster, names: list[str]) -> None:
    replicas = cluster.replication or await _choose_replicas(admin, cluster, names)
    wanted = [_new_topic(cluster, name, replicas) for name in names]
    for topic, code, *message in (await admin.create_topics(wanted)).topic_errors:
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            raise _refusal(cluster, names, topic, code, message)


def _refusal(cluster: Cluster, names: list[str], topic: str, code: int, message: list[str]) -> BrokerError:
    return BrokerError(
        f"Kafka would not create {topic} ({' '.join(filter(None, message)) or code}); "
        f"have these made ahead, as docs/operations.md lists them: " + ", ".join(map(cluster.topic, names))
    )


def _new_topic(cluster: Cluster, name: str, replicas: int) -> NewTopic:
    partitions = 1 if name in _INTERNAL else cluster.partitions
    return NewTopic(cluster.topic(name), partitions, replicas, None, CONFIGS[name])


async def _choose_replicas(admin: AIOKafkaAdminClient, cluster: Cluster, names: list[str]) -> int:
    """Three, or one on each broker of a smaller cluster, whether it is up or not.

    Kafka lists only the brokers that are up, but it places replicas on all that have ever joined, so a trial
    counts those. Only the cluster's settings tell of a broker that is yet to join.
    """
    up = await _brokers_up(admin)
    if len(up) >= _REPLICAS:
        return _REPLICAS
    for replicas in range(_REPLICAS, len(up) - 1, -1):
        trial = await admin.create_topics([_new_topic(cluster, names[0], replicas)], validate_only=True)
        [(topic, code, *message)] = trial.topic_errors
        if code == errors.TopicAlreadyExistsError.errno:
            raise _Overtaken
        if not code:
            break
        if code != errors.InvalidReplicationFactorError.errno:
            raise _refusal(cluster, names, topic, code, message)
    if replicas < _REPLICAS:
        broker = ConfigResource(ConfigResourceType.BROKER, str(up[0]), dict.fromkeys(_REPLICA_SETTINGS))
        settings = await _settings(admin, broker)
        for key, value in settings.items():
            if int(value or 0) > replicas:
                raise BrokerError(
                    f"Kafka has {key}={value}, but brokers for only {replicas} of a new topic's replicas: "
                    f"start its other brokers, or give --replication {replicas} to do with fewer"
                )
        if not settings:
            _warn(f"new topics get a replication of only {replicas}: Kafka knows of no more brokers")
    if replicas > len(up):
        _warn(f"a broker is down: new topics get {replicas} replicas, and it fills its own when it is back")
    return replicas


async def _check_replicas(admin: AIOKafkaAdminClient, cluster: Cluster, replicas: dict[str, int]) -> None:
    wanted = cluster.replication or min(_REPLICAS, len(await _brokers_up(admin)))
    if short := [f"{topic} has {count}" for topic, count in sorted(replicas.items()) if count < wanted]:
        _warn(
            f"some topics have fewer than {wanted} replicas ({', '.join(short)}): add more with "
            "kafka-reassign-partitions.sh, or give their number as --replication"
        )


async def _brokers_up(admin: AIOKafkaAdminClient) -> list[int]:
    if brokers := (await admin.describe_cluster())["brokers"]:
        return [broker["node_id"] for broker in brokers]
    raise errors.KafkaError("no broker is ready")


async def _settings(admin: AIOKafkaAdminClient, resource: ConfigResource) -> dict[str, str]:
    """Empty for an account that may not describe configurations."""
    [response] = await admin.describe_configs([resource])
    return {key: value for key, value, *_ in response.resources[0][4]}


@cache
def _warn(text: str) -> None:
    """Once, though a command may connect several times."""
    log.warning("%s", text)


async def _check_internal(admin: AIOKafkaAdminClient, cluster: Cluster, partitions: dict[str, int]) -> None:
    for name in sorted(_INTERNAL.keys() & partitions):
        topic, needed = cluster.topic(name), _INTERNAL[name]
        if partitions[name] != 1:
            raise BrokerError(f"{topic} has {partitions[name]} partitions: make it again with one")
        for key, value in (await _settings(admin, ConfigResource(ConfigResourceType.TOPIC, topic))).items():
            if needed.get(key, value) != value:
                raise BrokerError(
                    f"{topic} has {key}={value}, which would lose state: set it to {needed[key]}"
                )
