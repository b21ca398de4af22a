import asyncio

from aiokafka import TopicPartition

from tests.workers import read_topic
from tickertide.streams.kafka.sender import sending


def test_records_of_a_key_stay_in_order_across_batches(cluster):
    async def send():
        async with sending(cluster) as sender:
            await sender.send("bars", [(b"A", b"%d" % number + b" " * 1000) for number in range(3000)])

    asyncio.run(send())
    assert read_topic(cluster, "bars") == list(range(3000))


def test_a_producer_that_the_broker_no_longer_accepts_is_replaced(cluster):
    async def send():
        async with sending(cluster) as sender:
            await sender.send_to("bars", 0, [(None, b"1")])
            # As when a batch has expired: its sequence numbers are used up, and the broker never saw them.
            sender._producer._txn_manager.increment_sequence_number(
                TopicPartition(cluster.topic("bars"), 0), 5
            )
            await sender.send_to("bars", 0, [(None, b"2")])

    asyncio.run(send())
    assert read_topic(cluster, "bars") == [1, 2]
