"""The engine beside its peers, in one run, as a table. Needs the `benchmarks` extra, Java and Linux.

    python -m benchmarks.speed TWEETS [--bars BARS] [--full-size MODEL] [--rounds 3]

Each figure is the median of the rounds, in which the contenders take turns.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import kernels, latency, tagger
from benchmarks.engine import (
    CORES,
    arguments,
    local_kafka,
    on_the_last_core,
    print_stages,
    published,
    time_replay,
    time_worker,
)
from benchmarks.workloads import Workload, distinct_tweets, hardware
from tests.comparing import agree, assert_same_closes, by_id, read_lines
from tests.workers import read_topic, tickertide
from tickertide.operators.annotate.annotator import Annotator
from tickertide.operators.market.market import Market
from tickertide.operators.trading_days import HOUR, calendar, to_datetime, to_day
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.engine import ONE_PARTITION_EACH, Numbering, load_models, marks, warm_up
from tickertide.streams.invented.market import invented_days
from tickertide.streams.runtime import limit_threads, spare_the_collector
from tickertide.streams.worker.journal import JOURNAL, journal_records

MINILM_POSTS, FULL_SIZE_POSTS = 4000, 40


def peer_seconds(name: str, cluster: Cluster, *more: object) -> float:
    with on_the_last_core():
        command = [
            sys.executable,
            "-m",
            f"benchmarks.peers.{name}",
            cluster.broker,
            cluster.prefix,
            *map(str, more),
        ]
        return float(subprocess.check_output(command, timeout=900))


def market_rate(workload: Workload, rounds: int) -> float:
    """Posts a second from journal records to close signals, with all the posts in two days of 500 stocks."""
    models, numbering = load_models(EngineSettings(device="cpu")), Numbering()
    warm_up(models)
    annotator = Annotator(models, None, {}, ONE_PARTITION_EACH)
    days = list(invented_days(stocks=latency.STOCKS, days=42, tweets=1))
    texts = latency.on_invented_stocks(workload, [bar.symbol for bar in days[0].bars])

    def journal(some_days: list, some_texts: list[str]) -> list[bytes]:
        records = []
        for place, day in enumerate(some_days):
            noon = to_datetime(calendar().close(to_day(day.day)) - 4 * HOUR)
            its_texts = list(enumerate(some_texts))[place :: len(some_days)]
            records += [("tweets", latency.post(number, text, noon)[1]) for number, text in its_texts]
            records += [("bars", msgspec.json.encode(bar)) for bar in day.bars] + marks(day.day)
        chunks = (list(numbering(records[at : at + 4096])) for at in range(0, len(records), 4096))
        return [record for chunk in chunks for record in journal_records(annotator(chunk).batch)]

    def fold(market: Market, records: list[bytes]) -> float:
        started = time.perf_counter()
        for record in records:
            for closed in market.fold(JOURNAL.decode(record)):
                msgspec.json.encode([closed.signals, closed.opinions])
        return time.perf_counter() - started

    history, timed, rates = journal(days[:40], []), journal(days[40:], texts), []
    spare_the_collector()
    for _ in range(rounds):
        fold(market := Market(models), history)
        rates.append(len(texts) / fold(market, timed))
    return median(rates)


def tag_seconds() -> float:
    started = time.perf_counter()
    tickertide("tag", input='{"id":"1","time":"2025-03-04T15:00:02Z","text":"$ACME to 48, stop 39.5"}')
    return time.perf_counter() - started


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--full-size", type=Path, help="a model folder with sentiment and numerals parts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-kernels", action="store_true")
    given = parser.parse_args()
    limit_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder, rates, timings = Path(temporary), defaultdict(list), defaultdict(list)
        workload = distinct_tweets(given.tweets, given.bars, folder / "input", given.most)
        print(
            f"{hardware()}: {workload.posts:,} distinct tweets, {workload.records - workload.posts:,} bars\n",
            flush=True,
        )
        texts, minilm = [post["text"] for post in read_lines(workload.inputs.tweets[0])], tagger.minilm()
        for turn in range(given.rounds):
            rates["minilm"].append(tagger.rate(minilm, texts[turn :: len(texts) // MINILM_POSTS + 1]))
            timings["replay"].append(time_replay(workload, folder / "one"))
            rates["two cores"].append(workload.posts / time_replay(workload, folder / "two", cores=2).seconds)
        expected = read_lines(folder / "one/signals.jsonl")
        assert not given.bars or any(one["p_up"] for one in expected), "too few bars for any p_up"
        assert_same_closes(read_lines(folder / "two/signals.jsonl"), expected)
        with local_kafka(folder) as broker:
            for _ in range(given.rounds):
                ours, theirs = published(workload, broker), published(workload, broker)
                timings["worker"].append(time_worker(workload, ours, folder))
                rates["quix"].append(workload.posts / peer_seconds("quix_torch", theirs, workload.records))
            assert_same_closes(read_topic(ours, "signals"), expected)
            agreeing = agreement(read_topic(theirs, "signals"), expected)
            full_size = given.full_size and FULL_SIZE_POSTS / peer_seconds(
                "plain_faust", ours, given.full_size, FULL_SIZE_POSTS
            )
            delays = latency.time_latency(workload, broker, folder, given.rounds)
        middle = {name: sorted(some)[len(some) // 2] for name, some in timings.items()}
        replay, worker = (workload.posts / middle[name].seconds for name in ("replay", "worker"))
        minilm_rate, two_cores, quix = (median(rates[name]) for name in ("minilm", "two cores", "quix"))

        def row(work: str, ours: float, peer: str, theirs: float | None, target: str) -> None:
            result = f"{theirs:,.1f} | {ours / theirs:,.2f}x" if theirs else "not measured |"
            print(f"| {work} | {ours:,.0f} | {peer} | {result} | {target} |")

        print("| Work | Posts/s | Peer | Its posts/s | Ratio | Target |\n|---|---|---|---|---|---|")
        row(
            "`replay`, one core",
            replay,
            "3-layer MiniLM, ONNX Runtime int8, sentiment alone",
            minilm_rate,
            "5x",
        )
        row(
            "One worker, Kafka to Kafka",
            worker,
            "the same models in stock PyTorch on Quix Streams",
            quix,
            "3x",
        )
        row("The same", worker, "`replay`", replay, "0.7x")
        row("The same", worker, "full-size models, a post at a time, in a plain Faust agent", full_size, "")
        row("`replay`, two cores", two_cores, "one core", replay if len(CORES) > 1 else None, "1.7x")
        print(f"\nThe Quix peer's signals: {agreeing:.2%} agree to 1e-4")
        print(f"Post to live signal at {latency.RATE:,} posts/s (targets 20 and 50 ms): {delays}")
        print(f"Market stage alone (target 50,000): {market_rate(workload, given.rounds):,.0f} posts/s")
        print(
            f"`tag` on one line, from a new process (target 2 s): {median(tag_seconds() for _ in range(5)):.2f} s\n"
        )
        print_stages(workload, middle)
    if not given.no_kernels:
        kernels.main()


def agreement(signals: list[dict], expected: list[dict]) -> float:
    """Another LSTM rounds differently, which can move a rounded probability by its last digit."""
    theirs = by_id(signals)
    share = sum(agree(theirs.get(one["id"]), one) for one in expected) / len(expected)
    assert share > 0.995, f"only {share:.1%} of the peer's signals agree"
    return share


if __name__ == "__main__":
    main()
