import re
import socket
import subprocess

import psutil

from tests.workers import COMMAND, tickertide
from tickertide.streams.kafka.local import free_port


def test_kafka_names_every_port_that_it_opens(java, tmp_path):
    assert "--controller-port" in tickertide("kafka", "--help").stdout
    command = [*COMMAND, "kafka", "--port", str(free_port()), "--data-dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as kafka:
        try:
            named = set(re.findall(r"127\.0\.0\.1:\d+", kafka.stdout.readline()))
            assert any("Kafka Server started" in line for line in kafka.stderr)
            sockets = psutil.Process(kafka.pid).net_connections()
            assert {f"{one.laddr.ip}:{one.laddr.port}" for one in sockets if one.status == "LISTEN"} == named
        finally:
            kafka.kill()


def test_a_taken_controller_port_is_named(java, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = "--port", free_port(), "--controller-port", taken.getsockname()[1]
        done = tickertide("kafka", *ports, "--data-dir", tmp_path, check=False, timeout=60)
    assert done.returncode == 1 and "try another --controller-port" in done.stderr
