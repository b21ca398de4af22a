"""How a worker's time and memory grow with its backlog and with the number of stocks. Linux only.

python -m benchmarks.scaling TWEETS --news NEWS --bars BARS
"""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from benchmarks.engine import arguments, local_kafka, on_the_last_core, peak_megabytes, published, time_worker
from benchmarks.workloads import Workload, hardware, read, written
from tests.workers import Worker
from tickertide.streams.files.history import Record
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.invented.market import invented_days, write_invented

STOCKS, DAYS, TWEETS_A_DAY = 5000, 120, 3000


def multiplied(records: Iterator[Record], times: int) -> Iterator[Record]:
    """Each post again on its day, with a new id, a new author and a word of its own."""
    for record in records:
        yield record
        for copy in range(1, times if record.source != "bars" else 0):
            post, text = json.loads(record.value), "text" if record.source == "tweets" else "headline"
            post |= {
                "id": f"{post['id']}-{copy}",
                "author": f"{post.get('author')}-{copy}",
                text: f"{post[text]} v{copy}",
            }
            yield replace(record, value=json.dumps(post).encode())


def many_stocks(broker: str, folder: Path) -> None:
    paths = write_invented(invented_days(stocks=STOCKS, days=DAYS, tweets=TWEETS_A_DAY), folder / "stocks")
    records = sum(path.read_bytes().count(b"\n") for path in paths.values())
    cluster = published(Workload(Inputs(*([path] for path in paths.values())), 0, records), broker)
    with on_the_last_core():
        worker = Worker(cluster, folder, "--device", "cpu")
    try:
        peaks = []
        for share in (0.25, 0.5, 0.75, 1):
            while (worker.ready().metric("tickertide_records_total") or 0) < share * records:
                time.sleep(1)
            peaks.append(f"{peak_megabytes(worker.process.pid):,.0f}")
        worker.wait(lambda: not worker.metric("tickertide_open_days"))
        peaks[-1] = f"{peak_megabytes(worker.process.pid):,.0f}"
        snapshot = worker.metric("tickertide_snapshot_bytes") / 1e6
        print(
            f"{STOCKS:,} stocks, {DAYS} days: peak MB by quarter {', '.join(peaks)}; snapshot {snapshot:.0f} MB"
        )
    finally:
        worker.stop()


def main() -> None:
    parser = arguments(__doc__, most=False)
    parser.add_argument("--news", type=Path)
    parser.add_argument("--only", choices=["backlog", "stocks"])
    given = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as temporary, local_kafka(folder := Path(temporary)) as broker:
        first = None
        for times in (1, 10) if given.only != "stocks" else ():
            workload = written(
                multiplied(read(given.tweets, given.news, given.bars), times), folder / str(times)
            )
            timing = time_worker(workload, published(workload, broker), folder)
            first = first or timing
            print(
                f"{workload.posts:,} posts: {timing.seconds:.0f} s ({timing.seconds / first.seconds:.1f}x), "
                f"{timing.cpu_seconds:.0f} s of CPU ({timing.cpu_seconds / first.cpu_seconds:.1f}x), "
                f"peak {timing.megabytes:,.0f} MB",
                flush=True,
            )
        if given.only != "backlog":
            many_stocks(broker, folder)


if __name__ == "__main__":
    main()
