"""Posts a second and peak memory of `replay` and of one worker, by stage. Linux only.

    python -m benchmarks.engine TWEETS [--bars BARS]

Each runs in a new process on one core, with every feature on. Kafka runs on the other cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import Workload, distinct_tweets, hardware
from tests.comparing import assert_same_closes, read_lines
from tests.workers import Worker, kafka_options, read_topic, tickertide
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.kafka.local import free_port, running_broker

CORES = sorted(os.sched_getaffinity(0))
STAGES = (
    "read",
    "decode",
    "tag",
    "describe",
    "embed",
    "market",
    "close",
    "live",
    "snapshot",
    "encode",
    "write",
)


class Timing(NamedTuple):
    """`seconds` leaves out `startup`: imports, loading the model and joining the group."""

    seconds: float
    startup: float
    megabytes: float
    stages: dict[str, float]
    cpu_seconds: float = 0


def time_replay(workload: Workload, out: Path, cores: int = 1) -> Timing:
    paths = json.dumps(
        [list(map(str, one)) for one in (workload.inputs.tweets, workload.inputs.news, workload.inputs.bars)]
    )
    code = "import sys; from benchmarks.engine import _replay; _replay(*sys.argv[1:])"
    started = time.perf_counter()
    seconds, megabytes, stages = json.loads(
        subprocess.check_output([sys.executable, "-c", code, paths, out, str(cores)])
    )
    return Timing(seconds, time.perf_counter() - started - seconds, megabytes, stages)


def _replay(paths: str, out: str, cores: str) -> None:
    from tickertide.operators.market import day, signals
    from tickertide.operators.market.crowd.crowd import Crowd
    from tickertide.streams.engine import load_models, warm_up
    from tickertide.streams.replay_files import replay_files

    os.sched_setaffinity(0, CORES[-int(cores) :])
    settings, stages = EngineSettings(device="cpu", processes=int(cores)), Counter()

    @contextmanager
    def timer(stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        stages[stage] += time.perf_counter() - started

    warm_up(models := load_models(settings))
    for owner, names in ((Crowd, ["close"]), (signals, ["signals", "opinions"]), (day, ["pooled", "offer"])):
        for name in names:
            setattr(owner, name, timer("crowd")(getattr(owner, name)))
    inputs, started = (
        Inputs(*([Path(one) for one in source] for source in json.loads(paths))),
        time.perf_counter(),
    )
    replay_files(inputs, settings, Path(out), lambda *_: None, models=models, timer=timer)
    print(json.dumps([time.perf_counter() - started, peak_megabytes(os.getpid()), stages]))


@contextmanager
def local_kafka(folder: Path) -> Iterator[str]:
    os.sched_setaffinity(0, CORES[:-1] or CORES)  # the broker inherits it; the last core is for what is timed
    try:
        with running_broker(port := free_port(), folder / "kafka"):
            yield f"127.0.0.1:{port}"
    finally:
        os.sched_setaffinity(0, CORES)


@contextmanager
def on_the_last_core() -> Iterator[None]:
    """Processes started inside stay there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def published(workload: Workload, broker: str) -> Cluster:
    cluster = Cluster(broker, prefix=f"{uuid.uuid4().hex[:8]}.")
    tickertide("publish", *kafka_options(cluster), *workload.options)
    return cluster


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def time_worker(workload: Workload, cluster: Cluster, folder: Path, *options: str) -> Timing:
    """From joining the group until the backlog's last day has closed."""
    launched = time.perf_counter()
    with on_the_last_core():
        worker = Worker(cluster, folder, "--device", "cpu", *options)
    try:
        worker.wait(lambda: "working on" in worker.log())
        started, cpu = time.perf_counter(), worker.metric("process_cpu_seconds_total")
        while (done := worker.metric("tickertide_records_total") or 0) < workload.records or worker.metric(
            "tickertide_open_days"
        ):
            assert worker.process.poll() is None, worker.log()
            # Each look at the metrics takes the worker's time, so look again when half of the rest should be done.
            rest = (time.perf_counter() - started) * (workload.records / max(done, 1) - 1)
            time.sleep(min(max(rest / 2, 0.04), 1))
        seconds = time.perf_counter() - started
        stages = {
            stage: worker.metric("tickertide_stage_seconds_total", stage=stage) or 0 for stage in STAGES
        }
        cpu = worker.metric("process_cpu_seconds_total") - cpu
        return Timing(seconds, started - launched, peak_megabytes(worker.process.pid), stages, cpu)
    finally:
        worker.stop()


def print_stages(workload: Workload, timings: dict[str, Timing]) -> None:
    rows = {
        "posts/s": lambda one: f"{workload.posts / one.seconds:,.0f}",
        "start-up, s": lambda one: f"{one.startup:.1f}",
        "peak memory, MB": lambda one: f"{one.megabytes:,.0f}",
        **{
            f"{stage}, µs a post": lambda one, stage=stage: (
                f"{1e6 * one.stages.get(stage, 0) / workload.posts:.1f}"
            )
            for stage in STAGES
        },
    }
    print(f"| | {' | '.join(timings)} |\n|---|{'---|' * len(timings)}")
    for name, cell in rows.items():
        print(f"| {name} | {' | '.join(map(cell, timings.values()))} |")
    replay = timings["replay"]
    share = (replay.stages["describe"] + replay.stages["crowd"]) / replay.seconds
    print(f"Opinions and the crowd's fields take {share:.0%} of replay's time.")
    print("A worker's stages run in two threads on its one core, so their times overlap.")


def arguments(description: str | None, most: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tweets", type=Path)
    parser.add_argument("--bars", type=Path)
    if most:
        parser.add_argument("--most", type=int, default=60_000, help="distinct tweets to use")
    return parser


def main() -> None:
    given = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        workload = distinct_tweets(given.tweets, given.bars, folder / "input", given.most)
        print(f"{hardware()}: {workload.posts:,} distinct tweets, {workload.records - workload.posts:,} bars")
        timings = {"replay": time_replay(workload, folder / "out")}
        with local_kafka(folder) as broker:
            cluster = published(workload, broker)
            timings["worker"] = time_worker(workload, cluster, folder)
            assert_same_closes(read_topic(cluster, "signals"), read_lines(folder / "out/signals.jsonl"))
        print_stages(workload, timings)


if __name__ == "__main__":
    main()
