"""The topics, what they are made with, and the check of those that were made ahead."""

import asyncio

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tickertide.errors import BrokerError
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering, check_reachable, patiently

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


async def ensure_topics(cluster: Cluster) -> dict[str, int]:
    """Create the topics that are missing, and return every topic's number of partitions."""
    await check_reachable(cluster)

    async def attempt() -> dict[str, int]:
        async with administering(cluster) as admin:
            existing = await admin.list_topics()
            if missing := [name for name in CONFIGS if cluster.topic(name) not in existing]:
                await _create(admin, cluster, missing)
                while not set(map(cluster.topic, missing)) <= set(await admin.list_topics()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            partitions, names = {}, {cluster.topic(name): name for name in CONFIGS}
            for topic in await admin.describe_topics(list(names)):
                if topic["error_code"]:
                    raise errors.for_code(topic["error_code"])(topic["topic"])
                partitions[names[topic["topic"]]] = len(topic["partitions"])
            await _check_internal(admin, cluster, partitions)
            return partitions

    try:
        return await asyncio.wait_for(patiently(attempt, "the topics"), 30)
    except TimeoutError:
        raise BrokerError(
            f"Kafka at {cluster.broker} does not list its topics: check the TLS and SASL options"
        ) from None


async def _create(admin: AIOKafkaAdminClient, cluster: Cluster, names: list[str]) -> None:
    replicas = cluster.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    wanted = [
        NewTopic(
            cluster.topic(name), 1 if name in _INTERNAL else cluster.partitions, replicas, None, CONFIGS[name]
        )
        for name in names
    ]
    for topic, code, *message in (await admin.create_topics(wanted)).topic_errors:
        if code not in (0, errors.TopicAlreadyExistsError.errno):
            raise BrokerError(
                f"Kafka would not create {topic} ({' '.join(filter(None, message)) or code}); "
                f"have these made ahead, as docs/operations.md lists them: "
                + ", ".join(map(cluster.topic, names))
            )


async def _check_internal(admin: AIOKafkaAdminClient, cluster: Cluster, partitions: dict[str, int]) -> None:
    for name, needed in _INTERNAL.items():
        topic = cluster.topic(name)
        if partitions[name] != 1:
            raise BrokerError(f"{topic} has {partitions[name]} partitions: make it again with one")
        [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
        # An account that may not describe configurations gets no entries, and is trusted.
        for key, value, *_ in response.resources[0][4]:
            if needed.get(key, value) != value:
                raise BrokerError(
                    f"{topic} has {key}={value}, which would lose state: set it to {needed[key]}"
                )
