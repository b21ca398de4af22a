"""Inputs for the benchmarks, made from the files that the user names."""

import json
import platform
import re
from collections.abc import Iterator
from datetime import time
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tickertide.streams.files.history import Record, open_history
from tickertide.streams.files.inputs import Inputs

_WARM_UP_DAYS = 80  # of prices before the first post


class Workload(NamedTuple):
    inputs: Inputs
    posts: int
    records: int

    @property
    def options(self) -> list[str]:
        sources = ("tweets", "news", "bars")
        return [
            part for one in sources for path in getattr(self.inputs, one) for part in (f"--{one}", str(path))
        ]


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{found[1] if found else platform.machine()}, Python {platform.python_version()}"


def read(tweets: Path, news: Path | None = None, bars: Path | None = None) -> Iterator[Record]:
    """Tweets that have only a date are put at noon."""
    paths = ([path] if path else [] for path in (tweets, news, bars))
    inputs = Inputs(*paths, timezone=ZoneInfo("America/New_York"), time_of_day=time(12))
    with open_history(inputs, lambda *_: None) as history:
        for chunk in history.chunks(10_000):
            yield from chunk


def distinct_tweets(tweets: Path, bars: Path | None, folder: Path, most: int) -> Workload:
    """No two have the same text, so that no cache or check for repeats helps. The bars are of their days.

    With bars, the tweets start once the prices have warmed up, so that SLOT runs.
    """
    texts: dict[str, Record] = {}
    quotes: list[Record] = []
    for record in read(tweets, bars=bars):
        if record.source == "bars":
            quotes.append(record)
        elif bars and not (quotes and record.day >= quotes[0].day + _WARM_UP_DAYS):
            continue
        elif texts.setdefault(json.loads(record.value)["text"], record) and len(texts) == most:
            break
    if not (posts := list(texts.values())):
        raise SystemExit(f"{tweets} has no tweet {_WARM_UP_DAYS} days after the first bar")
    return written(
        [*posts, *(one for one in quotes if posts[0].day - _WARM_UP_DAYS <= one.day <= posts[-1].day)], folder
    )


def written(records: Iterator[Record] | list[Record], folder: Path) -> Workload:
    folder.mkdir(parents=True)
    paths = {source: folder / f"{source}.jsonl" for source in ("tweets", "news", "bars")}
    files, counts = {source: path.open("wb") for source, path in paths.items()}, dict.fromkeys(paths, 0)
    for record in records:
        files[record.source].write(record.value + b"\n")
        counts[record.source] += 1
    for file in files.values():
        file.close()
    inputs = Inputs(*([path] if counts[source] else [] for source, path in paths.items()))
    return Workload(inputs, counts["tweets"] + counts["news"], sum(counts.values()))
