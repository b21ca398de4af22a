"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tickertide.cli.options import Model, Seed


def demo(
    seed: Seed = 0,
    model: Model = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Also write the invented input there.")] = None,
) -> None:
    """Run the whole engine on an invented market, with no broker, key or download.

    Example: tickertide demo
    """
    from tickertide.streams.engine import Engine
    from tickertide.streams.invented import invented_days, write_invented

    if save:
        write_invented(invented_days(seed), save)
    engine = Engine(model)
    for day in invented_days(seed):
        engine.feed(tweets=day.tweets, news=day.news, bars=day.bars)
        closed = engine.close(day.day)
    print(f"An invented market, at the close of {day.day}:")
    for one in closed.signals:
        print(f"{one.symbol:6} posts {one.posts:3}  sentiment {one.sentiment}  p_up {one.p_up}")
