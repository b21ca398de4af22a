"""A topic's identity, which tells it from an earlier one of its name.

Kafka gives it in version 10 of the metadata request, which aiokafka lacks, so this builds on its private API.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import UnknownTopicOrPartitionError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

from tickertide.streams.kafka.connection import patiently


class Topic(NamedTuple):
    id: str  # empty from a broker that is too old to give one
    partitions: int


async def identify(admin: AIOKafkaAdminClient, names: Iterable[str]) -> dict[str, Topic | None]:
    """None for one that does not exist. One that the broker cannot describe just now is left out."""
    request = _Metadata(list(names))
    answer = await patiently(lambda: admin._send_request(request), "the topics")
    topics: dict[str, Topic | None] = {}
    for fields in answer.to_object()["topics"]:
        if not fields["error_code"]:
            identity = "".join(f"{half % 2**64:016x}" for half in fields.get("id", {}).values())
            topics[fields["topic"]] = Topic(identity, len(fields["partitions"]))
        elif fields["error_code"] == UnknownTopicOrPartitionError.errno:
            topics[fields["topic"]] = None
    return topics


_TEXT, _TAGS = CompactString("utf-8"), ("tags", TaggedFields)
_ID = ("id", Schema(("high", Int64), ("low", Int64)))
_PARTITION = (
    ("error_code", Int16),
    *((name, Int32) for name in ("number", "leader", "leader_epoch")),
    *((name, CompactArray(Int32)) for name in ("replicas", "in_sync", "offline")),
    _TAGS,
)
_TOPIC = (
    *(("error_code", Int16), ("topic", _TEXT), _ID, ("is_internal", Boolean)),
    *(("partitions", CompactArray(*_PARTITION)), ("operations", Int32), _TAGS),
)


class _Answer(Response):
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster_id", _TEXT),
        ("controller", Int32),
        ("topics", CompactArray(*_TOPIC)),
        ("operations", Int32),
        _TAGS,
    )


class _Question(RequestStruct):
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("topic", _TEXT), _TAGS)),
        *((name, Boolean) for name in ("create", "cluster_operations", "topic_operations")),
        _TAGS,
    )


class _Metadata(Request[MetadataRequest_v4 | _Question]):
    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        if version is _Question:
            return _Question([((0, 0), name, {}) for name in self._names], False, False, False, {})
        return version(self._names, False)
