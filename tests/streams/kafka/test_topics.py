import asyncio
import signal
from dataclasses import replace

import pytest

from tests.brokers import Brokers
from tickertide.errors import BrokerError
from tickertide.settings import Cluster
from tickertide.streams.kafka.topics import ensure_topics


def test_one_node_makes_topics_without_a_word_for_several_commands_at_once(cluster, caplog):
    async def together():
        return await asyncio.gather(*(ensure_topics(cluster) for _ in range(4)))

    assert [(made["tweets"], made["journal"]) for made in asyncio.run(together())] == [(2, 1)] * 4
    assert not [record for record in caplog.records if "replica" in record.getMessage()]


def test_topics_made_while_a_broker_is_away_get_three_replicas_or_are_refused(java, tmp_path, caplog):
    def replicas(cluster):
        asyncio.run(ensure_topics(cluster))
        return {len(one["replicas"]) for one in brokers.partitions(cluster.prefix)}

    with Brokers(tmp_path) as brokers:
        early, late = Cluster(brokers.addresses, "early.", 1), Cluster(brokers.addresses, "late.", 1)
        brokers.start(1, 2)
        with pytest.raises(BrokerError, match=r"factor=3.* start its other brokers, or give --replication 2"):
            replicas(early)
        assert replicas(replace(early, replication=2)) == {2}

        brokers.start(3)
        assert "replicas" not in caplog.text
        assert replicas(early) == {2}
        assert "fewer than 3 replicas" in caplog.text and "early.journal has 2" in caplog.text

        brokers.stop(3, how=signal.SIGTERM)
        brokers.settle()
        assert replicas(late) == {3}
        assert "a broker is down" in caplog.text
