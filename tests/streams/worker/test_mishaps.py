"""What operators and producers do to a running stream, on real Kafka."""

import asyncio
import json
import sys
import time
from datetime import UTC, datetime

from tests.stored.streams import FIRST_RELEASE, as_options
from tests.workers import (
    kafka_options,
    make_again,
    read_topic,
    refused_worker,
    running_worker,
    send,
    tickertide,
)
from tickertide.streams.kafka.control import PUBLISHING, controlling
from tickertide.streams.kafka.sender import sending
from tickertide.streams.worker.pacing import AHEAD

TINY = "--model", FIRST_RELEASE / "model"


def posts(numbers, when="2025-03-04T15:00:00Z"):
    return [
        {"id": str(number), "time": when or datetime.now(UTC).isoformat(), "text": "$A"} for number in numbers
    ]


def mark(cluster, day):
    async def run():
        async with sending(cluster) as sender:
            for source in ("tweets", "news", "bars"):
                for number in range(sender.partitions[source]):
                    await sender.send_to(source, number, [(None, json.dumps({"mark": day}).encode())])

    asyncio.run(run())


def test_an_input_topic_that_is_made_again_loses_no_post(cluster, tmp_path):
    def counted(total):
        return worker.wait(lambda: worker.metric("tickertide_records_total", outcome="applied") == total)

    with running_worker(cluster, tmp_path, *TINY) as worker:
        send(cluster, "tweets", *posts(range(200)))
        counted(200)
        for partitions, numbers in ((2, range(200, 600)), (3, range(600, 650))):
            make_again(cluster, "tweets", partitions)
            send(cluster, "tweets", *posts(numbers[:-1]))
            send(cluster, "tweets", *posts(numbers[-1:]), partition=partitions - 1)
            counted(numbers.stop)
        assert worker.stop() == 0 and "tweets was deleted and made again" in worker.log()
    make_again(cluster, "tweets", 1)
    send(cluster, "tweets", *posts(range(650, 750)))
    mark(cluster, "2025-03-04")
    with running_worker(cluster, tmp_path, *TINY) as worker:
        worker.has_closed([{"time": "2025-03-04T21:00:00Z"}])
        assert (
            worker.metric("tickertide_records_total"),
            worker.metric("tickertide_records_lost_total"),
        ) == (750, 0)
    assert [one["posts"] for one in read_topic(cluster, "signals") if one["kind"] == "close"] == [750]


def test_a_lost_journal_or_control_topic_is_named_and_the_remedy_works(cluster, tmp_path):
    def last_line(worker):
        assert worker.process.wait(60) == 1 and "Traceback" not in worker.log()
        return worker.log().splitlines()[-1]

    send(cluster, "tweets", *posts(range(20)))
    with running_worker(cluster, tmp_path, *TINY) as worker:
        worker.wait(lambda: worker.metric("tickertide_records_total") == 20)
        make_again(cluster, "journal", 0)
        send(cluster, "tweets", *posts([20]))
        line = last_line(worker)
        assert "journal was deleted" in line
    assert refused_worker(cluster, tmp_path, *TINY) == line
    with running_worker(
        cluster, tmp_path, *TINY, "--replace", line.partition("--replace ")[2].split()[0]
    ) as worker:
        worker.wait(lambda: '"posts":21' in worker.get("/signals/A")[1])
        make_again(cluster, "control", 1, {"cleanup.policy": "compact"})
        assert "control was deleted" in last_line(worker)


def test_a_keys_age_counts_from_when_it_was_written(cluster):
    async def age():
        async with sending(cluster) as sender:
            async with controlling(cluster, sender) as control:
                await control.put(PUBLISHING, 0)
            await asyncio.sleep(2)
            async with controlling(cluster, sender) as started_later:
                return started_later.age(PUBLISHING)

    assert asyncio.run(age()) >= 2


def test_old_dated_posts_and_a_stray_mark_do_not_stop_live_signals(cluster, tmp_path):
    def posts_shown():
        send(cluster, "tweets", *posts([f"old {time.time()}"], "2024-03-04T15:00:00Z"), partition=1)
        return json.loads(worker.get("/signals/A")[1]).get("posts")

    send(cluster, "tweets", {"mark": "2024-01-02"}, *posts(range(3 * AHEAD), None))
    with running_worker(cluster, tmp_path, *TINY) as worker:
        worker.wait(lambda: posts_shown() == 3 * AHEAD)
        assert worker.metric("tickertide_watermark_timestamp_seconds") == 0
        history = as_options({"tweets": posts([1], "2023-12-01T15:00:00Z")}, tmp_path)
        assert (
            "through 2024-01-02"
            in tickertide("publish", *kafka_options(cluster), *history, check=False).stderr
        )


def test_a_stuck_worker_shows_its_lag(cluster, tmp_path):
    stuck = (
        "import time; from tickertide.cli.main import main; "
        "from tickertide.streams.worker.annotate import AnnotateStage; "
        "AnnotateStage._prepare = lambda *_: time.sleep(600); main()"
    )
    send(cluster, "news", *[b"{}"] * 7)
    with running_worker(cluster, tmp_path, *TINY, command=[sys.executable, "-c", stuck]) as worker:
        worker.wait(lambda: worker.metric("tickertide_consumer_lag_records") == 7)
