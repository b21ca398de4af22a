"""Runs a stateless step in forked processes, which share the loaded models, and keeps the results in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_work: Callable[[Any], Any]  # set in each child: a closure cannot be pickled, but a fork inherits it


def in_processes(work: Callable[[T], R], items: Iterator[T], processes: int) -> Iterator[R]:
    """Like `map`. The first item is done here, so that the children inherit what it compiled."""
    yield from map(work, islice(items, 1))
    few = list(islice(items, 3))
    if processes < 2 or len(few) < 3 or sys.platform != "linux":  # elsewhere, forking is unsafe
        yield from map(work, chain(few, items))
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _adopt, (work,))
    pending: deque[Future[R]] = deque()
    try:
        for item in chain(few, items):
            pending.append(pool.submit(_run, item))
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(item: Any) -> Any:
    return _work(item)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
