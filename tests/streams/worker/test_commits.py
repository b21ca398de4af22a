import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener

from tickertide.streams.kafka.connection import client_options
from tickertide.streams.kafka.topics import ensure_topics
from tickertide.streams.worker.fetches import _Thread


class Member(ConsumerRebalanceListener):
    """It takes part in a rebalance only while `may_join` is set."""

    def __init__(self, cluster):
        self.revoked, self.assigned, self.may_join = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.may_join.set()
        self.consumer = AIOKafkaConsumer(
            **client_options(cluster),
            group_id=cluster.topic("workers"),
            enable_auto_commit=False,
            heartbeat_interval_ms=100,
        )
        self.consumer.subscribe([cluster.topic("tweets")], listener=self)

    async def on_partitions_revoked(self, revoked):
        self.assigned.clear()
        self.revoked.set()
        await self.may_join.wait()

    async def on_partitions_assigned(self, assigned):
        self.revoked.clear()
        self.assigned.set()

    async def commit(self):
        thread = SimpleNamespace(_ensure_consumer=lambda: self.consumer)
        return await _Thread.commit_finished(thread, dict.fromkeys(self.consumer.assignment(), 0))


def test_a_commit_that_falls_due_in_a_rebalance_does_not_start_another(cluster):
    """Each next one would wait a session for the member's old self, and so meet a commit too, for ever."""

    async def run():
        await ensure_topics(cluster)
        async with AsyncExitStack() as stack:
            ours, slow = Member(cluster), Member(cluster)
            for member in (ours, slow):
                await stack.enter_async_context(member.consumer)
            await ours.assigned.wait()
            coordinator = ours.consumer._coordinator
            identity = coordinator.member_id

            slow.may_join.clear()
            coordinator.request_rejoin()
            await slow.revoked.wait()
            committing = asyncio.create_task(ours.commit())
            await asyncio.sleep(0.2)
            slow.may_join.set()
            await committing
            await asyncio.gather(ours.assigned.wait(), slow.assigned.wait())
            assert coordinator.member_id == identity
            assert await ours.commit()

    asyncio.run(asyncio.wait_for(run(), 60))
