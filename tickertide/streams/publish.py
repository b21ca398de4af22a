"""History to the input topics, in time order, with the marks that close its days."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import NamedTuple

import msgspec

from tickertide.errors import InputError
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE, NO_DAY, calendar, to_date, to_day
from tickertide.records import Source
from tickertide.settings import Cluster
from tickertide.streams.files.history import History
from tickertide.streams.kafka.control import CLOSED, MARKED, PUBLISHING, STALLED, Control, controlling
from tickertide.streams.kafka.sender import sending
from tickertide.streams.progress import Progress

log = logging.getLogger(__name__)

_CHUNK = 16_384


class Published(NamedTuple):
    sent: int
    skipped: int
    late_bars: int
    marked: int  # the last day that this run marked, or NO_DAY


async def publish(
    history: History,
    cluster: Cluster,
    progress: Progress,
    *,
    close: bool = True,
    skip_closed: bool = False,
) -> Published:
    async with (
        sending(cluster) as sender,
        controlling(cluster, sender) as control,
        _saying_what_is_left(control),
    ):
        closed = max([control.day(MARKED), *map(to_day, control.all(CLOSED).values())])
        partly = max([closed, *map(to_day, control.all(STALLED).values())])  # marked on some partition
        if history.first_post_day is not None and history.first_post_day <= partly and not skip_closed:
            raise InputError(
                f"these posts start on {to_date(history.first_post_day)}, but the days through "
                f"{to_date(partly)} are closed, so nothing was sent. Add --skip-closed to send only the "
                "later ones, or publish tweets, news and bars together under a new --prefix"
            )
        # A day that has only just ended may still get live records, so the worker closes it.
        ended = calendar().last_ended(time.time_ns() // 1000 - LIVE_AFTER_CLOSE) if close else NO_DAY
        marked, day, sent, skipped, late_bars = closed, NO_DAY, 0, 0, 0

        def mark(through: int) -> list[int]:
            nonlocal marked
            before, marked = marked, max(marked, through if through <= ended else NO_DAY)
            return [marked] if marked > before else []

        rejects = history.rejects()
        while some := list(islice(rejects, _CHUNK)):
            await sender.send("rejects", [(one.origin.encode(), msgspec.json.encode(one)) for one in some])
        for chunk in history.chunks(_CHUNK):
            await control.put(PUBLISHING, sent)
            records: list[tuple[Source, bytes, bytes] | int] = []
            for record in chunk:
                if record.day != day:
                    records += mark(day)
                    day = record.day
                if day <= closed and record.source != "bars":
                    skipped += 1
                else:
                    records.append((record.source, record.key, record.value))
                    sent, late_bars = sent + 1, late_bars + (day <= closed)
            await control.publish(records)
            await control.catch_up()
            posts = (one.day for one in chunk if one.source != "bars" and one.day > closed)
            if (overtaken := control.day(MARKED)) > marked and overtaken >= next(posts, overtaken + 1):
                await control.put(PUBLISHING, None)
                raise InputError(
                    f"another program closed the days through {to_date(overtaken)} while these posts were being "
                    "sent, so some are late: publish everything in one run, under a new --prefix"
                )
            progress("publishing", sent + skipped, history.total)
        await control.publish(mark(day))
        await control.put(PUBLISHING, None)
    return Published(sent, skipped, late_bars, marked if marked > closed else NO_DAY)


@asynccontextmanager
async def _saying_what_is_left(control: Control) -> AsyncIterator[None]:
    try:
        yield
    except BaseException as error:
        if control.get(PUBLISHING) is not None and not isinstance(error, InputError):
            marked = control.day(MARKED)
            log.warning(
                "publish was cut off with a part of its records sent and %s marked. Repeat it with --skip-closed: "
                "until then, for up to 6 hours, the workers close no day",
                "no day" if marked == NO_DAY else f"the days through {to_date(marked)}",
            )
        raise
