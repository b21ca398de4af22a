"""From the stream that the first release left, with a day open, on real Kafka."""

import asyncio
import json
import sys

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.comparing import assert_same_closes, by_id, read_lines
from tests.stored.streams import FIRST_RELEASE, PARTS, SOURCES, as_options, given, replayed, restore, saved
from tests.workers import (
    kafka_options,
    make_again,
    read_topic,
    refused_worker,
    running_worker,
    send,
    tickertide,
)
from tickertide.models.folder import open_model
from tickertide.streams.kafka.connection import administering

OLD_MODEL, OPEN_DAY = FIRST_RELEASE / "model", "2025-03-06"
# The sample's tiny model stands for one that a release packaged, and today's packaged one for the next.
AS_IF_PACKAGED = [
    sys.executable,
    "-c",
    "from tickertide.streams.worker.rollout import PACKAGED_MODELS; from tickertide.cli.main import main; "
    f"PACKAGED_MODELS.append('{open_model(OLD_MODEL).id}'); main()",
]
RELEASED = replayed(FIRST_RELEASE)
BEFORE = [one for one in RELEASED if one["day"] < OPEN_DAY]


@pytest.fixture
def stream(cluster):
    asyncio.run(restore(cluster, saved(FIRST_RELEASE)))
    return cluster


def expire_the_input(cluster):
    async def delete():
        async with administering(cluster) as admin:
            inputs = (one for one in saved(FIRST_RELEASE) if one.topic in SOURCES)
            await admin.delete_records(
                {TopicPartition(cluster.topic(one.topic), one.number): RecordsToDelete(-1) for one in inputs}
            )

    asyncio.run(delete())


def send_the_rest(cluster, folder):
    tickertide("publish", *kafka_options(cluster), *as_options(given(FIRST_RELEASE, "unsent"), folder))


def closes(cluster):
    """Each stock and day once, or with the same content."""
    records = [one for one in read_topic(cluster, "signals") if one["kind"] == "close"]
    return list(
        by_id(one | {"key": one["id"], "id": (one["day"], one["symbol"])} for one in records).values()
    )


def test_with_the_old_folder_it_goes_on_from_the_snapshot_alone(stream, tmp_path):
    expire_the_input(stream)
    send_the_rest(stream, tmp_path)
    with running_worker(stream, tmp_path, "--model", OLD_MODEL) as worker:
        worker.has_closed(RELEASED)
        assert worker.metric("tickertide_records_total") == sum(
            map(len, given(FIRST_RELEASE, *PARTS).values())
        )
        assert not worker.metric("tickertide_records_lost_total")
    assert_same_closes(read_topic(stream, "signals"), RELEASED)


def test_the_same_command_moves_it_to_the_next_packaged_model(stream, tmp_path, models):
    assert f"--replace {open_model(OLD_MODEL).id}" in refused_worker(
        stream, tmp_path
    )  # a user's own model stays
    unsent = given(FIRST_RELEASE, "unsent")["tweets"]
    send(stream, "tweets", unsent[0])  # while no worker runs
    with running_worker(stream, tmp_path, command=AS_IF_PACKAGED) as worker:
        live = worker.wait(
            lambda: (one := json.loads(worker.get("/signals/ACME")[1]))["model"] == models.id and one
        )
        assert (live["kind"], live["day"]) == ("live", OPEN_DAY) and None not in (
            live["p_up"],
            live["buzz_z"],
        )
        send_the_rest(stream, tmp_path)
        worker.has_closed(RELEASED)
    tickertide("replay", *as_options(given(FIRST_RELEASE, *PARTS), tmp_path), "--out", tmp_path / "out")
    after = [one for one in read_lines(tmp_path / "out/signals.jsonl") if one["day"] >= OPEN_DAY]
    assert_same_closes(read_topic(stream, "signals"), BEFORE + after)
    annotated = by_id(one for one in read_topic(stream, "annotations") if one["source"] == "tweets")
    assert annotated.keys() == {one["id"] for one in given(FIRST_RELEASE, *PARTS)["tweets"]}


def test_with_the_input_expired_the_next_model_goes_on_from_the_old_ones_snapshot(stream, tmp_path, models):
    with running_worker(stream, tmp_path, "--model", OLD_MODEL) as worker:
        assert worker.stop() == 0
    expire_the_input(stream)
    send_the_rest(stream, tmp_path)
    with running_worker(stream, tmp_path, command=AS_IF_PACKAGED) as worker:
        worker.has_closed(RELEASED)
        assert not worker.metric("tickertide_records_lost_total")
    after = sorted((one for one in closes(stream) if one["day"] >= OPEN_DAY), key=lambda one: one["id"])
    for new, old in zip(after, RELEASED[len(BEFORE) :], strict=True):
        assert new["model"] == models.id and None not in (new["p_up"], new["buzz_z"])
        assert [new[name] for name in ("posts", "news", "price")] == [
            old[name] for name in ("posts", "news", "price")
        ]


def test_a_close_that_a_killed_worker_half_published_is_completed_and_not_repeated(stream, tmp_path, models):
    send_the_rest(stream, tmp_path)
    send(
        stream,
        "signals",
        *(json.dumps(one, separators=(",", ":")).encode() for one in RELEASED[len(BEFORE) :][:2]),
    )
    with running_worker(stream, tmp_path, command=AS_IF_PACKAGED) as worker:
        worker.has_closed(RELEASED)
    assert (
        sorted(one["model"] == models.id for one in closes(stream) if one["day"] == OPEN_DAY)
        == [False] * 2 + [True] * 2
    )


@pytest.mark.parametrize("how", [{}, {"command": AS_IF_PACKAGED}], ids=["the old model", "the next"])
def test_a_topic_that_was_made_again_before_the_upgrade_loses_nothing(stream, tmp_path, how):
    make_again(stream, "bars", 2)
    minute = given(FIRST_RELEASE, "journalled")["bars"][0]
    for partition in range(2):  # more than the old one held
        send(stream, "bars", *[minute] * 300, partition=partition)
    send_the_rest(stream, tmp_path)
    with running_worker(stream, tmp_path, *([] if how else ["--model", OLD_MODEL]), **how) as worker:
        worker.has_closed(RELEASED)
        assert worker.metric("tickertide_records_total", topic="bars") >= 600 + len(BEFORE)
    after = [one for one in closes(stream) if one["day"] >= OPEN_DAY]
    assert len(after) == 8 and all(None not in (one["p_up"], one["buzz_z"]) for one in after)
