"""Runs a stateless step in forked processes, which share the loaded models, and keeps the results in order."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, cycle, islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_work: Callable[[Any], Any]  # set in each child: a closure cannot be pickled, but a fork inherits it


def in_processes(work: Callable[[T], R], items: Iterator[T], processes: int) -> Iterator[R]:
    """Like `map`. The first item is done here, so that the children inherit what it compiled.

    Items and results pass through files in memory. Through the pool's pipe, a child would wait for this
    process to read each 64 KB of them.
    """
    yield from map(work, islice(items, 1))
    few = list(islice(items, 3))
    if processes < 2 or len(few) < 3 or sys.platform != "linux":  # elsewhere, forking is unsafe
        yield from map(work, chain(few, items))
        return
    files = [os.memfd_create("tickertide") for _ in range(2 * processes + 1)]
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _adopt, (work,))
    pending: deque[Future[int]] = deque()
    try:
        for item, file in zip(chain(few, items), cycle(files)):
            pending.append(pool.submit(_run, _put(file, item)))
            if len(pending) == len(files):
                yield _take(pending.popleft().result())
        while pending:
            yield _take(pending.popleft().result())
    finally:
        pool.shutdown(cancel_futures=True)
        for file in files:
            os.close(file)


def _put(file: int, value: object) -> int:
    with open(file, "wb", closefd=False) as stream:
        stream.seek(0)
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    return file


def _take(file: int) -> Any:
    with open(file, "rb", closefd=False) as stream:
        stream.seek(0)
        return pickle.load(stream)


def _adopt(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(file: int) -> int:
    return _put(file, _work(_take(file)))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
