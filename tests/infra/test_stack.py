"""What Compose runs, as processes: Kafka, two workers, the invented feed and Prometheus, with their readers."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.workers import COMMAND, Worker, eventually, kafka_options, read_topic, send, tickertide
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering
from tickertide.streams.kafka.local import free_port

ROOT = Path(__file__).parents[2]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Stack:
    def __init__(self, cluster, workers, feed_port):
        self.cluster, self.workers, self.feed_port = cluster, workers, feed_port

    def owners(self):
        return [one for one in self.workers if one.metric("tickertide_market_owner")]

    def post(self, symbol):
        text = f"${symbol} is a great buy, price target 48, stop loss 39.5"
        send(
            self.cluster,
            "tweets",
            {"id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat(), "text": text},
        )


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    cluster = Cluster(broker, prefix=f"invented-{uuid.uuid4().hex[:8]}.", partitions=2)
    made = Stack(cluster, [Worker(cluster, tmp_path_factory.mktemp("worker")) for _ in range(2)], free_port())
    feed = [
        "feed",
        "invented",
        *kafka_options(cluster),
        "--tweets-a-day",
        100,
        "--metrics-port",
        made.feed_port,
    ]
    try:
        with running(*COMMAND, *feed) as feeding:
            eventually(lambda: feeding.poll() is not None or read_topic(cluster, "bars", bytes))
            for worker in made.workers:
                worker.ready()
            worker.wait(lambda: any(one.metric("tickertide_stock_p_up") for one in made.workers))
            worker.wait(lambda: _caught_up(made))
            yield made
    finally:
        for worker in made.workers:
            worker.stop(signal.SIGKILL)


def _caught_up(stack):
    """The invented past has closed, and the running day has a signal."""
    stack.post("ACME")
    closes = [one.metric("tickertide_open_day_close_timestamp_seconds") or 0 for one in stack.workers]
    return max(closes) > datetime.now(UTC).timestamp()


def test_prometheus_has_data_for_every_query_of_every_panel(prometheus_installed, stack, tmp_path):
    config = yaml.safe_load((ROOT / "infra/prometheus/prometheus.yml").read_text())
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(ROOT / "infra/prometheus/alerts.yml")]}
    ports = [one.port for one in stack.workers], [stack.feed_port]
    config["scrape_configs"] = [
        {"job_name": job["job_name"], "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in some]}]}
        for job, some in zip(config["scrape_configs"], ports, strict=True)
    ]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    queries = {
        target["expr"].replace("$__rate_interval", "1m").replace("$symbol", ".+")
        for path in (ROOT / "infra/grafana/dashboards").glob("*.json")
        for panel in json.loads(path.read_text())["panels"]
        for target in panel["targets"]
    }
    assert len(queries) > 30

    def answer(query):
        try:
            with urllib.request.urlopen(
                f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
            ) as it:
                return [one for one in json.load(it)["data"]["result"] if one["value"][1] != "NaN"]
        except OSError:
            return []

    def all_answered():
        stack.post("ACME")
        queries.difference_update([query for query in queries if answer(query)])
        return not queries

    options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    with running("prometheus", *options, f"--web.listen-address={address}", "--log.level=warn"):
        eventually(all_answered, 90, lambda: "\n".join(queries))
        assert len(answer('up{job="tickertide"} == 1')) == 2
        assert len(answer('tickertide_stock_buzz{symbol=~"(ACME|GLBX)"}')) == 2


def test_metrics_follow_the_conventions_are_documented_and_hold_all_that_alerts_read(
    prometheus_installed, stack
):
    [owner] = eventually(stack.owners)
    exported = owner.get("/metrics")[1]
    lint = subprocess.run(["promtool", "check", "metrics"], input=exported, capture_output=True, text=True)
    # Trading days are counted here, not used as a unit of time.
    assert not [line for line in lint.stderr.splitlines() if not line.endswith('instead of "days"')]
    names = set(re.findall(r"# TYPE tickertide_(\w+)(?<!_created) ", exported))
    page = (ROOT / "docs/monitoring.md").read_text()
    assert not {name for name in names if not re.search(rf"`{name}[`{{]", page)}
    read = set(
        re.findall(r"(?<!:)tickertide_(?!feed_)(\w+)", (ROOT / "infra/prometheus/alerts.yml").read_text())
    )
    assert read <= names


def test_every_worker_answers_signals_alike(stack):
    stack.post("BRK-A")
    for worker in stack.workers:
        worker.wait(lambda worker=worker: worker.get("/signals/brk-a")[0] == 200)
    first, second = (json.loads(one.get("/signals/brk-a")[1]) for one in stack.workers)
    assert first == second and (first["symbol"], first["posts"]) == ("BRK.A", 1)
    for worker in stack.workers:
        assert first in json.loads(worker.get("/signals")[1])
        assert (worker.get("/signals/NOPE")[0], worker.get("/signals/%3Cb%3E")[0]) == (404, 400)


def test_every_topics_records_fit_its_schema(stack):
    send(stack.cluster, "news", bad := {"id": "no time"})
    eventually(lambda: read_topic(stack.cluster, "rejects"))
    for path in (ROOT / "docs/schemas").glob("*.json"):
        validator = jsonschema.Draft202012Validator(
            json.loads(path.read_text()), format_checker=jsonschema.FormatChecker()
        )
        records = [one for one in read_topic(stack.cluster, path.stem) if one != bad]
        sample = records[:: len(records) // 300 + 1] + records[-20:]
        for record in sample:
            validator.validate(record)
        assert not validator.is_valid(bad)
        assert not validator.is_valid({**records[0], "time": 5, "schema": "1"})


def test_subscriber_example_prints_the_close_signals(stack):
    closes = {
        (one["day"], one["symbol"]) for one in read_topic(stack.cluster, "signals") if one["kind"] == "close"
    }
    example = [
        sys.executable,
        ROOT / "examples/subscriber.py",
        stack.cluster.broker,
        stack.cluster.topic("signals"),
    ]
    assert len(closes) >= 420
    with running(*example, stdout=subprocess.PIPE) as subscriber:
        for line in subscriber.stdout:
            closes.discard(tuple(line.split()[:2]))
            if not closes:
                break
    assert not closes


def test_watch_shows_the_newest_state_at_once_and_then_follows(stack):
    stack.post("ZOLD")
    eventually(lambda: any(one["symbol"] == "ZOLD" for one in read_topic(stack.cluster, "signals")))
    shown = tickertide("watch", "--once", *kafka_options(stack.cluster), timeout=60).stdout
    assert shown.startswith("# INVENTED MARKET") and " live ZOLD posts=1 " in shown and " opinion 1 " in shown
    assert shown.count(" ACME posts=") == 1

    with running(*COMMAND, "watch", *kafka_options(stack.cluster), stdout=subprocess.PIPE) as watch:
        assert watch.stdout.readline().startswith("#")
        send(stack.cluster, "signals", b"not a signal")
        stack.post("ZNEW")
        assert any(" live ZNEW posts=1 " in line for line in watch.stdout)
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0


def test_watch_creates_no_topic(cluster):
    async def topics():
        async with administering(cluster) as admin:
            return [one for one in await admin.list_topics() if one.startswith(cluster.prefix)]

    done = tickertide("watch", *kafka_options(cluster), check=False, timeout=60)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "start a worker" in done.stderr
    assert not asyncio.run(topics())


def test_worker_that_loses_the_market_stops_exporting_its_stocks(stack):
    [old] = eventually(stack.owners)
    [other] = (one for one in stack.workers if one is not old)
    assert other.metric("tickertide_stock_buzz") is None
    old.process.send_signal(signal.SIGSTOP)
    other.wait(lambda: other.metric("tickertide_stock_buzz"))
    old.process.send_signal(signal.SIGCONT)
    old.wait(lambda: [one.metric("tickertide_stock_buzz") for one in stack.workers].count(None) == 1)
    for worker in stack.workers:
        worker.wait(lambda worker=worker: worker.get("/signals/ACME")[0] == 200)
