"""Seconds of the other commands, from a new process, on a small and a large input. Needs Java and Linux.

    python -m benchmarks.commands TWEETS --bars BARS

The small input is the first tenth of the tweets, which must span 30 trading days. It takes about 6 minutes.
"""

import gzip
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.engine import arguments, local_kafka, on_the_last_core, published
from benchmarks.workloads import Workload, distinct_tweets, hardware, read
from tests.workers import Worker, running_worker, tickertide
from tickertide.operators.trading_days import to_date
from tickertide.settings import Cluster


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def reading(path: Path) -> float:
    return seconds(lambda: sum(1 for _ in read(path)))


def recovery(workload: Workload, cluster: Cluster, folder: Path) -> float:
    """From starting a worker to its being ready, after `kill -9` of the last and the group's timeout."""
    with running_worker(cluster, folder) as worker:
        worker.wait(lambda: worker.metric("tickertide_records_total") == workload.records)
    time.sleep(7)
    started, worker = time.perf_counter(), Worker(cluster, folder)
    try:
        worker.wait(lambda: worker.metric("tickertide_records_total") == workload.records)
        return time.perf_counter() - started
    finally:
        worker.stop(signal.SIGKILL)


def timings(workload: Workload, broker: str, folder: Path) -> Iterator[tuple[str, float]]:
    [tweets], [bars] = workload.inputs.tweets, workload.inputs.bars
    table = pl.read_ndjson(tweets)
    table.write_csv(folder / "tweets.csv")
    table.write_parquet(folder / "tweets.parquet")
    with tweets.open("rb") as plain, gzip.open(folder / "tweets.jsonl.gz", "wb") as packed:
        shutil.copyfileobj(plain, packed)
    for name in ("tweets.jsonl", "tweets.jsonl.gz", "tweets.csv", "tweets.parquet"):
        yield f"Reading and sorting `{name}`, in process", reading(folder / name)

    days = [record.day for record in read(tweets)]
    until = to_date(days[0]) + timedelta(0.7 * (days[-1] - days[0]))
    model, out = folder / "model", folder / "out"
    for name, options in {
        "tag": [tweets],
        "train slot": [*workload.options, "--until", until, "--out", model],
        "replay": [*workload.options, "--model", model, "--out", out],
        "evaluate signals": [out / "signals.jsonl", "--bars", bars],
        "evaluate direction --no-baselines": [*workload.options, "--model", model],
        "train opinions": ["--tweets", tweets, "--out", model],
        "evaluate opinions": workload.options,
    }.items():
        yield f"`{name}`", seconds(partial(tickertide, *name.split(), *options))
    started, cluster = time.perf_counter(), published(workload, broker)
    yield "`publish`", time.perf_counter() - started
    yield "A new worker recovers the market", recovery(workload, cluster, folder)


def main() -> None:
    given = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary, local_kafka(folder := Path(temporary)) as broker:
        for most in (given.most // 10, given.most):
            workload = distinct_tweets(given.tweets, given.bars, folder / str(most), most)
            bars = workload.records - workload.posts
            print(f"\n{hardware()}, one core: {workload.posts:,} tweets, {bars:,} bars", flush=True)
            with on_the_last_core():
                for name, taken in timings(workload, broker, folder / str(most)):
                    print(f"{taken:8.2f} s  {name}", flush=True)


if __name__ == "__main__":
    main()
