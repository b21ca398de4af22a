"""Three real brokers on loopback, set up as the docs advise for production."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from aiokafka.errors import KafkaError

from tests.workers import eventually
from tickertide.settings import Cluster
from tickertide.streams.kafka.connection import administering
from tickertide.streams.kafka.local import free_port, new_cluster_id, running_broker

NODES = (1, 2, 3)


class Brokers:
    """Each is also a controller, so any two make a working cluster."""

    def __init__(self, folder):
        self._folder, self._id = folder, new_cluster_id()
        ports = set()
        while len(ports) < 2 * len(NODES):
            ports.add(free_port())
        self._ports, self._controllers = ({node: ports.pop() for node in NODES} for _ in range(2))
        self.addresses = self._addresses(NODES)
        self._running = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_all()

    def start(self, *nodes):
        """Together, since none is ready before two can vote."""
        with ThreadPoolExecutor(len(nodes)) as threads:
            list(threads.map(self._start, nodes))
        self.settle()

    def stop(self, *nodes, how=signal.SIGKILL):
        stopping = [self._running.pop(node) for node in nodes]
        for process, _ in stopping:
            process.send_signal(how)
        for process, stack in stopping:
            process.wait(120)
            stack.close()

    def stop_all(self):
        self.stop(*self._running)

    def settle(self):
        """Wait until the cluster counts exactly the running brokers, and all their replicas are in sync."""

        def settled():
            listed = self._ask(lambda admin: admin.describe_cluster())
            topics = self._ask(lambda admin: admin.describe_topics())
            return (
                listed
                and topics is not None
                and {one["node_id"] for one in listed["brokers"]} == set(self._running)
                and all(
                    set(one["isr"]) == set(one["replicas"]) & set(self._running)
                    for topic in topics
                    for one in topic["partitions"]
                )
            )

        eventually(settled)

    def partitions(self, prefix):
        """Of the topics whose names start so, each partition's `leader`, `replicas` and `isr`."""
        return eventually(
            lambda: [
                one
                for topic in self._ask(lambda admin: admin.describe_topics()) or ()
                if topic["topic"].startswith(prefix)
                for one in topic["partitions"]
            ]
        )

    def _ask(self, question):
        async def ask():
            async with administering(Cluster(self._addresses(self._running))) as admin:
                return await question(admin)

        try:
            return asyncio.run(ask())
        except KafkaError:  # the question went to a broker that is down
            return None

    def _addresses(self, nodes):
        return ",".join(f"127.0.0.1:{self._ports[node]}" for node in nodes)

    def _start(self, node):
        port, stack = self._ports[node], ExitStack()
        voters = ",".join(f"{one}@127.0.0.1:{self._controllers[one]}" for one in NODES)
        settings = [
            f"node.id={node}",
            f"controller.quorum.voters={voters}",
            f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{self._controllers[node]}",
            "offsets.topic.replication.factor=3",
            "min.insync.replicas=2",
        ]
        broker = running_broker(port, self._folder / f"kafka-{node}", settings, self._id)
        self._running[node] = stack.enter_context(broker), stack
