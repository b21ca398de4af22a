"""A one-node Apache Kafka on loopback, run from jars that Maven fetches once."""

import base64
import logging
import re
import shutil
import socket
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from tickertide.errors import BrokerError
from tickertide.staging import staging_folder

KAFKA_VERSION = "4.1.2"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tickertide</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""
_INSTALL = "on Debian or Ubuntu, `apt install default-jre-headless maven`; on macOS, `brew install maven`"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_JAVA_OPTIONS = (
    "-Xmx1g",
    "-XX:+UseSerialGC",
    "-Xmn32m",  # a small nursery keeps each collection, which stalls every client, to a few milliseconds
    "-XX:MaxTenuringThreshold=1",
    "-XX:TieredStopAtLevel=1",  # the optimising compiler would take a core from the workers for minutes
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class Prepared(NamedTuple):
    command: list[str]  # that runs the broker
    controller: str  # the address of its second port


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def prepare_broker(
    port: int,
    data: Path,
    overrides: Sequence[str] = (),
    *,
    controller_port: int | None = None,
    cluster_id: str | None = None,
) -> Prepared:
    """Fetch the jars and format `data` if need be. The nodes of one cluster share a `cluster_id`."""
    java = [_java(), *_JAVA_OPTIONS, "-cp", f"{_jars()}/*"]
    with _listening(port, "--port"), _listening(controller_port or 0, "--controller-port") as probe:
        controller = f"127.0.0.1:{probe.getsockname()[1]}"
    log = data.resolve() / "log"
    log.mkdir(parents=True, exist_ok=True)
    properties = data / "server.properties"
    properties.touch(0o600)  # overrides may hold passwords
    text = "\n".join([*_properties(port, controller, log), *overrides]) + "\n"
    properties.write_text(text, encoding="latin-1")
    if not (log / "meta.properties").exists():
        tool = [
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id or new_cluster_id()}",
            "--config",
            str(properties),
        ]
        _run([*java, *tool], f"Kafka could not format {log}")
    controller = re.findall(r"CONTROLLER://([^,\s]+)", text)[-1]  # an override may have moved it
    return Prepared([*java, "kafka.Kafka", str(properties)], controller)


@contextmanager
def running_broker(
    port: int, data: Path, overrides: Sequence[str] = (), cluster_id: str | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A broker as a child process, ready for clients."""
    command = prepare_broker(port, data, overrides, cluster_id=cluster_id).command
    output = data / "broker.out"
    with output.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as broker:
        try:
            while b"Kafka Server started" not in output.read_bytes():
                if broker.poll() is not None:
                    raise BrokerError(f"Kafka did not start: {_cause(output.read_text(errors='replace'))}")
                time.sleep(0.1)
            yield broker
        finally:
            broker.terminate()


def _listening(port: int, option: str) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BrokerError(
            f"cannot listen on 127.0.0.1:{port}: {error.strerror}; try another {option}"
        ) from None


def _properties(port: int, controller: str, log: Path) -> list[str]:
    units = memoryview(str(log).encode("utf-16")[2:]).cast("H")
    return [
        "process.roles=broker,controller",
        "node.id=1",
        f"controller.quorum.voters=1@{controller}",
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "controller.listener.names=CONTROLLER",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,"
        + ",".join(f"{one}:{one}" for one in _PROTOCOLS),
        "log.dirs=" + "".join(chr(u) if 32 < u < 127 and u != 92 else f"\\u{u:04x}" for u in units),
        "num.partitions=4",
        "message.max.bytes=4194304",
        "log.message.timestamp.type=LogAppendTime",
        "log.retention.hours=2880",
        "log.cleaner.dedupe.buffer.size=16777216",
        "offsets.topic.num.partitions=4",
        "offsets.topic.replication.factor=1",
        "transaction.state.log.num.partitions=4",
        "transaction.state.log.replication.factor=1",
        "transaction.state.log.min.isr=1",
        "group.initial.rebalance.delay.ms=0",
        # After a crash the controller waits this long before it lets the node register again.
        "broker.session.timeout.ms=4000",
        "broker.heartbeat.interval.ms=500",
    ]


def _java() -> str:
    java = shutil.which("java")
    if java is None:
        raise BrokerError(f"Kafka needs Java 17 or newer, and there is no `java` on PATH: {_INSTALL}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    if not version or int(version[1]) < 17:
        raise BrokerError(f"Kafka needs Java 17 or newer, which {java} is not: {_INSTALL}")
    return java


def _jars() -> Path:
    jars = user_cache_path("tickertide", ensure_exists=True) / f"kafka-{KAFKA_VERSION}"
    if not jars.exists():
        maven = shutil.which("mvn")
        if maven is None:
            raise BrokerError(
                f"Kafka's jars are fetched with Maven, and there is no `mvn` on PATH: {_INSTALL}"
            )
        logging.getLogger(__name__).info("fetching Kafka %s with Maven, into %s", KAFKA_VERSION, jars)
        with staging_folder(jars.parent) as temporary:
            pom, fetched = temporary / "pom.xml", temporary / "jars"
            pom.write_text(_POM)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            _run([maven, "-q", "-B", "-f", str(pom), *goal], f"Maven could not fetch Kafka {KAFKA_VERSION}")
            if not jars.exists():
                fetched.rename(jars)
    return jars


def _run(command: list[str], failure: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BrokerError(f"{failure}: {_cause(done.stdout + done.stderr)}")


def _cause(output: str) -> str:
    found = re.search(r".*(Exception|\[ERROR\]).*", output)
    return (found[0] if found else " ".join(output.split()))[:400]
