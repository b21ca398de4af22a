"""The commands of the invented market: `demo` and `feed invented`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Option

from tickertide.cli.options import ClusterOptions, Model, Seed
from tickertide.cli.watch import Rank


def demo(
    kafka: Annotated[
        bool, Option("--kafka", help="Run it through a local broker and a worker. Needs Java 17 and Maven.")
    ] = False,
    rank: Rank = "buzz",
    seconds: Annotated[
        float | None,
        Option(min=0, max=86_400, help="How long the day takes.", show_default="30 on a terminal, else 0"),
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    save: Annotated[
        Path | None,
        Option(metavar="DIR", help="Instead, write a year of invented input for replay, publish and train."),
    ] = None,
) -> None:
    """Run the whole engine on an invented market, with no broker, key or download.

    Example: tickertide demo
    """
    if save:
        from tickertide.streams.invented.market import invented_days, write_invented

        paths = write_invented(invented_days(seed, days=250), save)
        print("Wrote a year of an invented market. Try:")
        print(
            "tickertide replay",
            *(f"--{source} {quote(str(path))}" for source, path in paths.items()),
            "--out run",
        )
        return
    from tickertide.cli.demo_day import DemoDay
    from tickertide.cli.screen import on_terminal

    day = DemoDay(seed, model, rank, (30 if on_terminal() else 0) if seconds is None else seconds)
    day.through_kafka() if kafka else day.in_process()


def feed_invented(
    cluster: ClusterOptions,
    seed: Seed = 0,
    tweets_a_day: Annotated[int, Option(min=20, max=100_000, help="About this many, day and night.")] = 3000,
    metrics_port: Annotated[int | None, Option(min=1, max=65535, help="Serve /metrics on this port.")] = None,
    metrics_host: Annotated[str, Option(help="The address that /metrics listens on.")] = "127.0.0.1",
) -> None:
    """An invented market, endlessly and in real time. The prefix must start with `invented`.

    Example: tickertide feed invented --broker 127.0.0.1:9092 --prefix invented.
    """
    from contextlib import nullcontext

    from tickertide.cli.screen import until_stopped
    from tickertide.streams.feeds.metrics import FeedMetrics
    from tickertide.streams.invented import feed as invented_feed

    metrics = FeedMetrics("invented")

    async def feed() -> None:
        async with metrics.served(metrics_host, metrics_port) if metrics_port else nullcontext():
            await invented_feed.feed_invented(cluster, seed, tweets_a_day, metrics)

    until_stopped(feed())
