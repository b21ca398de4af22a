"""Publishes history to three workers on three brokers, while it kills, stalls and restarts them."""

import asyncio
import queue
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from tests.brokers import NODES, Brokers
from tests.workers import Worker, eventually
from tickertide.settings import Cluster
from tickertide.streams import publish
from tickertide.streams.files.history import open_history
from tickertide.streams.worker.fetches import SESSION_SECONDS

FAULTS = (
    "kill the owner",
    "stall the owner",
    "kill the leader",
    "kill every broker",
    "join",
    "kill another",
    "stall another",
    "restart the leader",
)


class Chaos:
    """Each fault strikes while a slice of the history is on its way through."""

    def __init__(self, folder, seed):
        self.folder, self.dice = folder, random.Random(seed)
        self.brokers = Brokers(folder)
        self.cluster = Cluster(self.brokers.addresses, partitions=4)
        self.workers, self.logs, self.failovers, self.leader_changes = [], [], [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
        self.brokers.stop_all()

    def run(self, inputs, count):
        """Returns how many records were sent."""
        faults = [FAULTS[index % len(FAULTS)] for index in range(count)]
        self.dice.shuffle(faults)
        slices = queue.Queue()
        with (
            open_history(inputs, lambda *_: None) as history,
            ThreadPoolExecutor(1) as thread,
            patch.object(publish, "_CHUNK", history.total // (2 * count + 1) + 1),
        ):
            self.brokers.start(*NODES)
            self._replenish()
            sending = thread.submit(
                asyncio.run, publish.publish(history, self.cluster, lambda *_: slices.get())
            )
            try:
                for fault in faults:
                    print(time.strftime("%X"), fault, flush=True)
                    slices.put(None)
                    time.sleep(self.dice.uniform(0, 0.8))
                    self._strike(fault, lambda: slices.put(None))
                    self._replenish()
            finally:
                for _ in range(2 * count + 2):
                    slices.put(None)
            return sending.result(180).sent

    def owner(self):
        def find():
            assert all(worker.process.poll() is None for worker in self.workers), self.report()
            owners = [worker for worker in self.workers if worker.metric("tickertide_market_owner")]
            return len(owners) == 1 and owners[0]

        return eventually(find, explain=self.report)

    def report(self):
        return "\n".join(f"--- {worker.port}\n{worker.log()[-3000:]}" for worker in self.workers)

    def _strike(self, fault, send_more):
        action, _, whom = fault.partition(" ")
        owner = self.owner()
        victim = (
            owner
            if whom == "the owner"
            else self.dice.choice([one for one in self.workers if one is not owner])
        )
        if whom == "the leader":
            self._lose_the_leader(signal.SIGKILL if action == "kill" else signal.SIGTERM, send_more)
        elif whom == "every broker":
            self.brokers.stop_all()
            send_more()
            self.brokers.start(*NODES)
        elif action == "kill":
            self.workers.remove(victim)
            victim.stop(signal.SIGKILL)
            killed = time.monotonic()
            send_more()
            if victim is owner:
                eventually(lambda: self.owner().metric("tickertide_records_out_total", topic="signals"))
                self.failovers.append(time.monotonic() - killed)
        elif action == "stall":
            victim.process.send_signal(signal.SIGSTOP)
            send_more()
            time.sleep(SESSION_SECONDS + self.dice.uniform(1, 5))
            victim.process.send_signal(signal.SIGCONT)
        else:
            joined = self._start_worker().ready()
            send_more()
            leaving = self.dice.choice([one for one in self.workers if one is not joined])
            self.workers.remove(leaving)
            assert leaving.stop() == 0, leaving.log()

    def _lose_the_leader(self, how, send_more):
        """The journal's. The market must count more records before that broker is back."""

        def counted():
            return self.owner().metric("tickertide_records_total") or 0

        [journal] = self.brokers.partitions(self.cluster.topic("journal"))
        assert sorted(journal["replicas"]) == list(NODES)
        self.brokers.stop(journal["leader"], how=how)
        stopped = time.monotonic()
        self.brokers.settle()
        before = counted()
        send_more()
        eventually(lambda: counted() > before, explain=self.report)
        self.leader_changes.append(time.monotonic() - stopped)
        self.brokers.start(journal["leader"])

    def _replenish(self):
        while len(self.workers) < 3:
            self._start_worker()
        for worker in self.workers:
            worker.ready()

    def _start_worker(self):
        self.workers.append(Worker(self.cluster, self.folder))  # with a new, empty data folder
        self.logs.append(self.workers[-1].log)
        return self.workers[-1]
