"""The commands that read files: `replay`, `tag` and `publish`."""

import re
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from tickertide.cli.inputs import InputOptions
from tickertide.cli.options import ClusterOptions, EngineOptions
from tickertide.cli.printable import printable_json
from tickertide.cli.progress import showing_progress
from tickertide.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600}


def replay(
    inputs: InputOptions,
    engine: EngineOptions,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the four .jsonl files.")],
    every: Annotated[
        str | None, Option(metavar="15m", help="Also write live signals this often, on event time.")
    ] = None,
) -> None:
    """Run history through the engine, in process, into signals, annotations, opinions and rejects.

    Example: tickertide replay --tweets tweets.jsonl.gz --bars prices/ --out results
    """
    interval = re.fullmatch(r"([1-9]\d{0,4})(s|m|h)(?:in)?", every or "1s")
    if not interval:
        raise InputError(f"--every {every}: give a number and s, m or h, such as 15m")
    from tickertide.streams.replay_files import replay_files

    started = time.monotonic()
    with showing_progress() as progress:
        seconds = int(interval[1]) * _SECONDS[interval[2]] if every else 0
        summary = replay_files(inputs, engine, out, progress, every=seconds)
    for source, counts in summary.records.items():
        if any(counts.values()):
            print(
                f"{source}: "
                + ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
            )
    written = ", ".join(f"{count:,} {name}" for name, count in summary.lines.items())
    print(f"Wrote {written} to {out} in {time.monotonic() - started:.1f} s")
    if not summary.lines["signals"]:
        print("No post names a watched stock and none has a bar. A tweet names one by a cashtag, as in $ACME")
    elif summary.unheard:
        print(f"Of --symbols, these had no post and no bar: {', '.join(summary.unheard[:20])}")
    if summary.running:
        print(f"{summary.running} is still running, so it has live signals and no close signals")


def tag(
    engine: EngineOptions,
    file: Annotated[
        Path | None, Argument(help="JSON lines, plain or compressed.", show_default="standard input")
    ] = None,
    source: Annotated[Literal["tweets", "news"], Option(help="What the records are.")] = "tweets",
) -> None:
    """Write each post's annotation, in order. Rejects go to standard error.

    Example: echo '{"id":"1","time":"2025-03-04T15:00:02Z","text":"$ACME to 48"}' | tickertide tag
    """
    import msgspec

    from tickertide.streams.tag import open_lines, tag_lines

    encode, tagged, rejected = msgspec.json.Encoder().encode_lines, 0, 0
    with open_lines(file) as (name, lines):
        for annotations, rejects in tag_lines(lines, name, source, engine):
            for stream, records in ((sys.stdout, annotations), (sys.stderr, rejects)):
                stream.buffer.write(printable_json(encode(records)))
                stream.flush()
            tagged, rejected = tagged + len(annotations), rejected + len(rejects)
    if rejected and not tagged:
        raise Exit(1)


def publish(
    inputs: InputOptions,
    cluster: ClusterOptions,
    close: Annotated[
        bool, Option(help="Close the days. Leave them open if more of their records will follow.")
    ] = True,
    skip_closed: Annotated[
        bool, Option("--skip-closed", help="Leave out posts for closed days, as when resuming.")
    ] = False,
) -> None:
    """Send files to the input topics in time order, with the marks that close their days.

    Example: tickertide publish --broker 127.0.0.1:9092 --tweets tweets.jsonl.gz --bars prices/
    """
    import asyncio

    from tickertide.operators.trading_days import NO_DAY, to_date
    from tickertide.streams.files.history import open_history
    from tickertide.streams.kafka.connection import check_reachable
    from tickertide.streams.publish import publish as send

    asyncio.run(check_reachable(cluster))
    with showing_progress() as progress, open_history(inputs, progress) as history:
        done = asyncio.run(send(history, cluster, progress, close=close, skip_closed=skip_closed))
    print(
        f"Sent {done.sent:,} records"
        + (f", and {history.rejected:,} rejects to {cluster.topic('rejects')}" if history.rejected else "")
        + (f"; left out {done.skipped:,} posts of closed days" if done.skipped else "")
        + (f"; marked the days through {to_date(done.marked)}" if done.marked != NO_DAY else "")
    )
    if done.late_bars and not skip_closed:
        print(
            f"{done.late_bars:,} bars are for days that were already closed, so they change later signals only. "
            "To have them in those days' signals, publish them together with the posts, under a new --prefix",
            file=sys.stderr,
        )
