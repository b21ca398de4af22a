"""Counts the input that never reached the market, and says so."""

import logging

from aiokafka import TopicPartition

from tickertide.streams.kafka.retained import held_records
from tickertide.streams.worker.context import Context
from tickertide.streams.worker.folding import Folded

log = logging.getLogger(__name__)


async def count_losses(context: Context, folded: Folded) -> None:
    for bad in folded.unreadable:
        context.metrics.lost.labels("journal").inc()
        log.error("%s is lost, with any input that it stood for: %s", bad.origin, bad.reason)
    lanes = {(gap.source, gap.partition) for gap in folded.gaps}
    firsts = {lane: (await context.extent(*lane))[0] for lane in lanes}
    for source, number, start, end, may_be_lost in folded.gaps:
        expired, unfolded = max(min(end, firsts[source, number]) - start, 0), 0
        if context.cluster.generation and not start:  # the generation before read them
            expired = 0
        if may_be_lost:  # only reading tells records from a producer's transaction markers
            held = held_records(
                context.cluster, TopicPartition(context.cluster.topic(source), number), slice(start, end)
            )
            unfolded = sum([len(records) async for records in held])
        for lost, how in (
            (expired, "to retention before a worker read them"),
            (unfolded, "with a part of the journal"),
        ):
            if lost:
                context.metrics.lost.labels(source).inc(lost)
                log.error(
                    "%d records were lost %s, from %s on", lost, how, context.origin(source, number, start)
                )
