"""The `watch` command."""

from typing import Annotated, Literal

from typer import Option

from tickertide.cli.options import ClusterOptions

Rank = Annotated[Literal["buzz", "sentiment", "p_up"], Option(help="What the stocks are ranked by.")]


def watch(
    cluster: ClusterOptions,
    rank: Rank = "buzz",
    once: Annotated[bool, Option("--once", help="Show the newest state and end.")] = False,
) -> None:
    """Show the signals on a live board. Without a terminal it prints plain lines as they change.

    Example: tickertide watch --broker 127.0.0.1:9092 --rank sentiment
    """
    from contextlib import aclosing

    from tickertide.cli.screen import on_terminal, showing, until_stopped
    from tickertide.streams.board.board import INVENTED_PREFIX, Board
    from tickertide.streams.board.watching import watching

    invented = cluster.prefix.startswith(INVENTED_PREFIX)
    board = Board("INVENTED MARKET" if invented else cluster.topic("signals"))

    async def follow() -> None:
        async with aclosing(watching(cluster, board)) as updates:
            current = await anext(updates)  # a failure to connect is shown with no board around it
            with showing(board, rank, plain_seconds=2) as draw:
                while not (once and current):
                    if current or on_terminal():
                        draw()
                    current = await anext(updates)

    until_stopped(follow())
