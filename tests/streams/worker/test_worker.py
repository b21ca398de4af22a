import asyncio
import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from tests.comparing import assert_same_closes, by_id, read_lines
from tests.markets import price_history
from tests.workers import (
    kafka_options,
    read_topic,
    refused_worker,
    running_worker,
    send,
    tickertide,
)
from tickertide.errors import InputError
from tickertide.operators.trading_days import calendar, to_date, to_day, to_micros
from tickertide.streams import publish
from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.kafka.control import controlling
from tickertide.streams.kafka.local import free_port
from tickertide.streams.kafka.sender import sending


def inputs(files):
    return [part for source, path in files.items() for part in (f"--{source}", path)]


def test_history_then_bad_input_then_live_input_make_one_stream(cluster, invented, replayed, tmp_path):
    expected = read_lines(replayed / "signals.jsonl")
    tickertide("publish", *kafka_options(cluster), *inputs(invented))
    with running_worker(cluster, tmp_path) as worker:
        worker.has_closed(expected)
        assert_same_closes(read_topic(cluster, "signals"), expected)
        assert_same_closes(read_topic(cluster, "opinions"), read_lines(replayed / "opinions.jsonl"))
        annotations = [
            sorted(map(json.dumps, side))
            for side in (read_topic(cluster, "annotations"), read_lines(replayed / "annotations.jsonl"))
        ]
        assert annotations[0] == annotations[1]
        if shutil.which("kcat"):
            read = ["kcat", "-b", cluster.broker, "-C", "-t", cluster.topic("signals"), "-e", "-q"]
            assert_same_closes(map(json.loads, subprocess.check_output(read).splitlines()), expected)

        again = tickertide("publish", *kafka_options(cluster), *inputs(invented), check=False)
        assert again.returncode == 1 and "are closed" in again.stderr and "--skip-closed" in again.stderr

        now = datetime.now(UTC)
        post = {"id": "now", "time": now.isoformat(), "text": "$ACME is a strong buy"}
        bad = [
            b"{oops",
            None,
            {"id": "1", "text": "x"},
            post | {"text": "x" * 800_000},
            post | {"time": "2099-01-01T00:00:00Z"},
        ]
        send(cluster, "tweets", *bad, post | {"id": "old", "time": expected[0]["time"]}, post, post)
        send(cluster, "bars", b'{"symbol":"A","time":"2025-03-04","open":NaN}')
        last_close = to_date(calendar().last_ended(to_micros(now) - 3_700_000_000))
        send(cluster, "bars", *(record for _, record in price_history(["ACME"], last=str(last_close))))

        def live():
            answer = json.loads(worker.get("/signals/acme")[1])
            return answer["kind"] == "live" and answer["posts"] and answer["price_time"] and answer

        signal_now = worker.wait(live)  # the worker has closed the history that no one marked
        assert (signal_now["posts"], signal_now["price_time"][:10]) == (1, str(last_close))
        assert signal_now["sentiment"] > 0
        reasons = {
            reject["origin"].partition("@")[0] + " " + reject["reason"]
            for reject in read_topic(cluster, "rejects")
        }
        for cause in ("bad JSON", "time is missing", "record has 800,", "time 2099"):
            assert any(reason.startswith(f"{cluster.topic('tweets')}[0] {cause}") for reason in reasons)
        assert f"{cluster.topic('bars')}[0] open is NaN, not a finite number" in reasons
        outcomes = [
            worker.metric("tickertide_records_total", topic="tweets", outcome=one)
            for one in ("applied", "duplicate", "late", "rejected")
        ]
        assert outcomes == [len(read_lines(invented["tweets"])) + 1, 1, 1, 5]
        assert (
            worker.metric("tickertide_rejects_total", cause="future")
            == worker.metric("tickertide_out_of_order_total")
            == 1
        )
        assert worker.stop(signal.SIGTERM) == 0
        assert "Traceback" not in worker.log()


def test_sigterm_drains_and_a_new_ticker_joins_without_losing_state(cluster, invented, replayed, tmp_path):
    expected, halves = read_lines(replayed / "signals.jsonl"), [{}, {}]
    for source, path in invented.items():
        lines = path.read_text().splitlines(keepends=True)
        early = sum(json.loads(line)["time"] <= "2025-03-07T21:00:00Z" for line in lines)
        for half, part, name in zip(halves, (lines[:early], lines[early:]), "ab", strict=True):
            half[source] = tmp_path / f"{source}-{name}.jsonl"
            half[source].write_text("".join(part))
    watchlist = sorted({one["symbol"] for one in expected})

    with running_worker(cluster, tmp_path, "--symbols", ",".join(watchlist)) as worker:
        tickertide("publish", *kafka_options(cluster), *inputs(halves[0]))
        worker.wait(lambda: worker.metric("tickertide_records_in_total"))
        assert "another model, watchlist" in refused_worker(cluster, tmp_path, "--symbols", "A")
        assert worker.stop() == 0
    with running_worker(cluster, tmp_path, "--symbols", ",".join([*watchlist, "NEW"])) as worker:
        tickertide("publish", *kafka_options(cluster), *inputs(halves[1]))
        worker.has_closed(expected)
        send(cluster, "tweets", {"id": "new", "time": "2025-06-02T15:00:00Z", "text": "$NEW and $UNWATCHED"})
        worker.wait(lambda: worker.get("/signals/NEW")[0] == 200)
        assert worker.get("/signals/UNWATCHED")[0] == 404
    closes = [one for one in read_topic(cluster, "signals") if one["kind"] == "close"]
    assert_same_closes(closes, expected)
    assert len(closes) == len(by_id(closes))


@pytest.mark.parametrize("command", ["publish", "worker"])
def test_an_unreachable_broker_gives_one_line(command, invented, tmp_path):
    arguments = inputs(invented) if command == "publish" else ["--data-dir", tmp_path]
    done = tickertide(command, "--broker", f"127.0.0.1:{free_port()}", *arguments, check=False)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "cannot reach Kafka" in line


def test_an_unfinished_publish_keeps_the_worker_from_closing_its_days(
    cluster, invented, replayed, tmp_path, monkeypatch, caplog
):
    def cut_off(label, *_):
        if label == "publishing":
            raise InterruptedError

    monkeypatch.setattr(publish, "_CHUNK", 1000)
    with (
        open_history(Inputs(*([path] for path in invented.values())), cut_off) as history,
        pytest.raises(InterruptedError),
    ):
        asyncio.run(publish.publish(history, cluster, cut_off))
    assert "publish was cut off" in caplog.text and "--skip-closed" in caplog.text
    send(cluster, "tweets", {"id": "now", "time": datetime.now(UTC).isoformat(), "text": "$LIVE"})
    with running_worker(cluster, tmp_path) as worker:
        worker.wait(lambda: "waits for a `publish` to finish" in worker.log())
        tickertide("publish", *kafka_options(cluster), *inputs(invented), "--skip-closed")
        worker.wait(
            lambda: (
                worker.metric("tickertide_open_days") == 1
                and worker.metric("tickertide_records_total") > history.total
            )
        )
    assert_same_closes(read_topic(cluster, "signals"), read_lines(replayed / "signals.jsonl"))


def test_publish_fails_when_its_days_close_under_it(cluster, invented, monkeypatch):
    async def close_everything():
        async with sending(cluster) as sender, controlling(cluster, sender) as control:
            await control.publish([to_day(date(2025, 6, 2))])

    def meanwhile(label, *_):
        if label == "publishing":
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, close_everything()).result()

    monkeypatch.setattr(publish, "_CHUNK", 1000)
    with (
        open_history(Inputs([invented["tweets"]]), meanwhile) as history,
        pytest.raises(InputError, match="through 2025-06-02 while"),
    ):
        asyncio.run(publish.publish(history, cluster, meanwhile))
