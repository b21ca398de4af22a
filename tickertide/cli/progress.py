"""Progress on standard error: bars on a terminal, and a plain line every few seconds elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from tickertide.streams.progress import Progress

_SECONDS_A_LINE = 5


@contextmanager
def showing_progress() -> Iterator[Progress]:
    from rich import console, progress

    errors = console.Console(stderr=True, markup=False, highlight=False)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    task = bars.add_task("", visible=False)
    due = time.monotonic() + _SECONDS_A_LINE

    def show(label: str, done: int, total: int) -> None:
        nonlocal due
        if errors.is_terminal:
            bars.update(task, description=label, completed=done, total=total or done + 1, visible=True)
        elif time.monotonic() >= due:
            errors.print(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))
            due = time.monotonic() + _SECONDS_A_LINE

    if errors.is_terminal:
        with bars:
            yield show
    else:
        yield show
