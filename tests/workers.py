"""Runs `tickertide` as users do, and reads what it wrote to Kafka."""

import asyncio
import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from datetime import datetime

from aiokafka import TopicPartition
from aiokafka.admin import NewTopic
from prometheus_client.parser import text_string_to_metric_families

from tickertide.streams.kafka.connection import administering, extent, reading
from tickertide.streams.kafka.local import free_port
from tickertide.streams.kafka.sender import sending
from tickertide.streams.kafka.topics import ensure_topics

COMMAND = [sys.executable, "-m", "tickertide"]


def tickertide(*arguments, check=True, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def refused_worker(cluster, folder, *options, command=COMMAND):
    """The last line of a worker that must not start."""
    worker = Worker(cluster, folder, *options, command=command)
    try:
        assert worker.process.wait(120) == 1, worker.log()
    finally:
        worker.process.kill()
    return worker.log().splitlines()[-1]


def kafka_options(cluster):
    return ["--broker", cluster.broker, "--prefix", cluster.prefix, "--partitions", str(cluster.partitions)]


def eventually(condition, seconds=180, explain=str):
    """The first true value of `condition()`. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s\n{explain()}"
        time.sleep(0.1)
    return value


class Worker:
    def __init__(self, cluster, folder, *options, env=None, command=COMMAND):
        self.port = free_port()
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / f"worker-{self.port}.log"
        own = ["--data-dir", folder / f"worker-{self.port}", "--web-port", self.port]
        with self._log.open("wb") as log:
            command = [*command, "worker", *kafka_options(cluster), *map(str, [*own, *options])]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)

    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and body, or (None, "") while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as answer:
            return answer.code, answer.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the samples that match, or None."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait(self, condition):
        def checked():
            assert self.process.poll() is None, f"exit status {self.process.returncode}\n{self.log()}"
            return condition()

        return eventually(checked, explain=self.log)

    def has_closed(self, signals):
        close = datetime.fromisoformat(signals[-1]["time"]).timestamp()
        return self.wait(lambda: self.metric("tickertide_watermark_timestamp_seconds") == close)

    def ready(self):
        self.wait(lambda: self.get("/readyz")[0] == 200)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


@contextmanager
def running_worker(cluster, folder, *options, **more):
    worker = Worker(cluster, folder, *options, **more)
    try:
        yield worker.ready()
    finally:
        worker.stop(signal.SIGKILL)


def read_topic(cluster, name, parse=json.loads):
    """All that the topic holds now, each partition in order."""

    async def read():
        partitions = [
            TopicPartition(cluster.topic(name), n) for n in range((await ensure_topics(cluster))[name])
        ]
        values = []
        async with reading(cluster, *partitions) as consumer:
            ends = {}
            for partition in partitions:
                start, end = await extent(consumer, partition)
                consumer.seek(partition, start)
                ends[partition] = end
            for partition, end in ends.items():
                while await consumer.position(partition) < end:
                    fetched = await consumer.getmany(partition, timeout_ms=200)
                    values += [parse(record.value) for record in fetched.get(partition, ())]
        return values

    return asyncio.run(read())


def send(cluster, name, *records, partition=0):
    """Records are bytes, or what json can write."""

    async def run():
        async with sending(cluster, with_state=name == "journal") as sender:
            values = [one if isinstance(one, bytes | None) else json.dumps(one).encode() for one in records]
            await sender.send_to(name, partition, [(None, value) for value in values])

    asyncio.run(run())


def make_again(cluster, name, partitions, config=None):
    """With no partitions, it is only deleted."""

    async def run():
        async with administering(cluster) as admin:
            await admin.delete_topics([cluster.topic(name)])
            if partitions:
                await admin.create_topics(
                    [NewTopic(cluster.topic(name), partitions, 1, topic_configs=config)]
                )

    asyncio.run(run())
