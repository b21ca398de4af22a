"""Where the board goes: a terminal that it fills and takes keys from, or a pipe that gets plain lines."""

import asyncio
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console, Group
from rich.live import Live

from tickertide.cli.board import drawn, plain_heading, plain_opinions, plain_stocks
from tickertide.streams.board.board import Board, Ranking

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_RANKINGS: dict[str, Ranking] = {"b": "buzz", "s": "sentiment", "p": "p_up"}


class Quit(Exception):
    """The user has pressed q."""


def on_terminal() -> bool:
    return sys.stdout.isatty() and not Console().is_dumb_terminal


@contextmanager
def showing(board: Board, by: Ranking, plain_seconds: float = 0) -> Iterator[Callable[[], None]]:
    """Yields what draws the board. `q` leaves the block, and the last board stays on the screen."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    with (
        suppress(Quit),
        _filling(board, by) if on_terminal() else _printing(board, by, plain_seconds) as draw,
    ):
        yield draw


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run `work`. Ctrl-C, SIGTERM or a closed terminal cancels it, so that it cleans up."""

    async def run() -> None:
        task = asyncio.ensure_future(work)
        with suppress(NotImplementedError):  # Windows has no such handlers
            for number in STOP_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(run())


@contextmanager
def _filling(board: Board, by: Ranking) -> Iterator[Callable[[], None]]:
    console = Console(markup=False, emoji=False, highlight=False)

    def frame() -> Group:
        return drawn(board, by, *console.size)

    def draw() -> None:
        nonlocal by
        for key in pressed():
            if key == "q":
                raise Quit
            by = _RANKINGS.get(key, by)
        live.update(frame(), refresh=True)

    try:
        with _keyboard() as pressed, Live(frame(), console=console, screen=True, auto_refresh=False) as live:
            yield draw
    finally:
        console.print(drawn(board, by, console.width, console.height - 2))


@contextmanager
def _printing(board: Board, by: Ranking, seconds: float) -> Iterator[Callable[[], None]]:
    """Prints the lines that have changed, at most once in `seconds`, and at the end."""
    printed: list[str] = []
    due = 0.0

    def print_changes() -> None:
        nonlocal printed, due
        lines = [*plain_stocks(board, by), *plain_opinions(board)]
        if changed := [line for line in lines if line not in printed]:
            print(plain_heading(board), *changed, sep="\n", flush=True)
            printed, due = lines, time.monotonic() + seconds

    yield lambda: print_changes() if time.monotonic() >= due else None
    print_changes()
    if not printed:
        print(plain_heading(board))


@contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """Yields what returns the keys pressed since its last call. A background job must not touch the terminal."""
    if sys.platform == "win32" or not os.isatty(0) or os.tcgetpgrp(0) != os.getpgrp():
        yield str
        return
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield lambda: os.read(0, 64).decode(errors="ignore") if select.select([0], [], [], 0)[0] else ""
    finally:
        with suppress(termios.error):  # the terminal has closed
            termios.tcsetattr(0, termios.TCSADRAIN, before)
