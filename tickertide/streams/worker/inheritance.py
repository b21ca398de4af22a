"""What a new generation starts from."""

import logging
from dataclasses import replace

from aiokafka import TopicPartition

from tickertide.operators.market.crowd import z_scores
from tickertide.operators.market.direction import prices
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import NO_DAY, calendar
from tickertide.records import SOURCES
from tickertide.streams.kafka.retained import held_records
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.snapshots import Snapshot, Snapshots

log = logging.getLogger(__name__)

_DAYS_NEEDED = {"tweets": z_scores.DAYS, "news": z_scores.DAYS, "bars": prices.DAYS}


async def first_snapshot(context: Context) -> Snapshot:
    """An empty market, which the retained input rebuilds exactly; or, if too little is retained, the last one's."""
    fresh, cluster = Snapshot(0, MarketState(context.models.id)), context.cluster
    if not cluster.generation:
        return fresh
    earlier = replace(cluster, generation=context.rollout().predecessor(cluster.generation))
    last, _ = await Snapshots(earlier, context.sender, context.control).newest()
    if not last or await _reaches_back(context, last.market.closed):
        log.info("rebuilding the market for this model from the retained input")
        return Snapshot(0, fresh.market, last.board) if last else fresh
    log.info(
        "too little input is retained to rebuild the market: going on from model %s's", last.market.model
    )
    last.market.change_model(context.models.id, context.models.embedder.stocks.shape[1])
    return Snapshot(0, last.market, last.board)


async def _reaches_back(context: Context, closed: int) -> bool:
    for source in SOURCES:
        before = calendar().ending_with(closed, _DAYS_NEEDED[source] + 2)[0]
        for number in range(context.sender.partitions[source]):
            if first := (await context.extent(source, number))[0]:
                partition = TopicPartition(context.cluster.topic(source), number)
                held = held_records(
                    context.cluster, partition, slice(first, first + 2)
                )  # one may be a marker
                times = [one.timestamp * 1000 async for records in held for one in records]
                if before == NO_DAY or not times or times[0] > calendar().close(before):
                    return False
    return True
