"""What an owner starts from: its generation's snapshot, the last generation's, or an empty market."""

import logging
import time
from collections.abc import Collection
from dataclasses import replace

from aiokafka import TopicPartition

from tickertide.errors import StateError
from tickertide.operators.market.crowd import z_scores
from tickertide.operators.market.direction import prices
from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import NO_DAY, SECOND, calendar
from tickertide.records import SOURCES
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.snapshots import SNAPSHOT, Snapshot, Snapshots

log = logging.getLogger(__name__)

_DAYS_NEEDED = {"tweets": z_scores.DAYS, "news": z_scores.DAYS, "bars": prices.DAYS}


async def recover(context: Context, snapshots: Snapshots) -> Snapshot:
    committed = await context.committed(context.cluster.generation)  # before this worker commits anew
    if await snapshots.outrun_the_journal():
        raise context.lost_journal()
    if snapshot := await snapshots.load():
        await _check_inputs(context, snapshot.market, snapshots, committed)
        return snapshot
    snapshot = await _first_snapshot(context)
    if context.cluster.generation:  # so that every later owner starts from the same
        await snapshots.save(0, SNAPSHOT.encode(snapshot))
    return snapshot


async def _first_snapshot(context: Context) -> Snapshot:
    """An empty market, which the retained input rebuilds exactly; or, if too little is retained, the last one's."""
    fresh, cluster = Snapshot(0, MarketState(context.models.id)), context.cluster
    if not cluster.generation:
        return fresh
    earlier = replace(cluster, generation=context.rollout().predecessor(cluster.generation))
    last, _ = await (snapshots := Snapshots(earlier, context.sender, context.control)).newest()
    if last:
        await _check_inputs(context, last.market, snapshots, await context.committed(earlier.generation))
    if not last or await _reaches_back(context, last.market):
        log.info("rebuilding the market for this model from the retained input")
        return Snapshot(0, fresh.market, last.board) if last else fresh
    log.info(
        "too little input is retained to rebuild the market: going on from model %s's", last.market.model
    )
    last.market.change_model(context.models.id, context.models.embedder.stocks.shape[1])
    return Snapshot(0, last.market, last.board)


async def _reaches_back(context: Context, market: MarketState) -> bool:
    ids = zip(market.ledger.topics, await context.input_ids(), strict=True)
    was_made_again = bool(market.ledger.former) or any(then not in ("", now) for then, now in ids)
    for source in SOURCES:
        before = calendar().ending_with(market.closed, _DAYS_NEEDED[source] + 2)[0]
        for number in range(context.sender.partitions[source]):
            if was_made_again or (await context.extent(source, number))[0]:
                since = await context.first_arrival(source, number)
                if before == NO_DAY or since is None or since > calendar().close(before):
                    return False
    return True


async def _check_inputs(
    context: Context, market: MarketState, snapshots: Snapshots, committed: Collection[TopicPartition]
) -> None:
    """Where a snapshot lacks a topic's id, finds out otherwise whether that topic was made again."""
    saved_at = (time.time() - snapshots.age()) * SECOND

    async def is_another(source: str, number: int, read: int) -> bool:
        if number >= context.sender.partitions[source]:
            return True
        first, end = await context.extent(source, number)
        # Kafka forgets a deleted topic's commits, and a new one's records are younger than the snapshot.
        if first < read <= end and TopicPartition(context.cluster.topic(source), number) not in committed:
            return (await context.first_arrival(source, number) or 0) > saved_at
        return read > end

    for index, source in enumerate(SOURCES):
        lanes = () if market.ledger.topics[index] else market.ledger.lanes[index]
        if any([await is_another(source, number, lane.next) for number, lane in enumerate(lanes)]):
            problem = f"{context.cluster.topic(source)} was deleted and made again"
            if not (await context.input_ids())[index]:
                raise StateError(
                    f"{problem}, and this Kafka gives it no id: start a new stream with another --prefix"
                )
            log.warning("%s: reading it from its start", problem)
            market.ledger.topics[index] = f"the deleted {source}"
