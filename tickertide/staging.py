"""Folders for unfinished files, which do not outlast their run, however it ends."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from filelock import FileLock, Timeout

K = TypeVar("K")

UNFINISHED = ".unfinished-"  # what the folders' names start with
_LOCK = "lock"
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_makers: dict[Path, int] = {}  # of each folder in use, the process that made it


@contextmanager
def staging_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder in `parent`, or among the system's temporary files.

    It is removed when the block ends, or when SIGTERM or SIGHUP ends the process. After SIGKILL or a power
    cut, the next call for the same parent removes it: a folder is in use only while its lock is held.
    """
    prefix = UNFINISHED if parent else f"tickertide{UNFINISHED}"
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{prefix}*"):
        _remove_if_abandoned(other)
    with _handling(_remove_and_end, lambda handler: handler == signal.SIG_DFL), ExitStack() as stack:
        with uninterrupted():
            folder = _locked_folder(parent, prefix, stack)
        (folder / "files").mkdir()
        yield folder / "files"


@contextmanager
def replacing_files(paths: Mapping[K, Path]) -> Iterator[dict[K, BinaryIO]]:
    """Files of one folder, which get their names once all are whole. A failed run leaves the old ones."""
    [out] = {path.parent for path in paths.values()}
    out.mkdir(parents=True, exist_ok=True)
    with staging_folder(out) as staging:
        with ExitStack() as stack:
            yield {key: stack.enter_context((staging / path.name).open("wb")) for key, path in paths.items()}
        with uninterrupted():
            for path in paths.values():
                (staging / path.name).replace(path)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP wait until the block ends."""
    arrived: list[int] = []
    try:
        with _handling(lambda number, _: arrived.append(number), lambda handler: handler is not None):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


def _locked_folder(parent: Path, prefix: str, stack: ExitStack) -> Path:
    while True:
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        _makers[folder] = os.getpid()
        stack.callback(_remove, folder)
        # Until it is locked, another run may take it for abandoned.
        with suppress(Timeout, FileNotFoundError, FileExistsError):
            stack.enter_context(FileLock(folder / _LOCK, blocking=False))
            folder.chmod(0o700)  # if it was removed, locking has made it again
            return folder


@contextmanager
def _handling(handler: Callable[[int, object], None], replaces: Callable[[object], bool]) -> Iterator[None]:
    """Handle the stop signals whose present handler `replaces` accepts. Only the main thread may."""
    numbers = _STOPS if threading.current_thread() is threading.main_thread() else []
    before = {one: signal.signal(one, handler) for one in numbers if replaces(signal.getsignal(one))}
    try:
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, earlier)


def _remove_and_end(number: int, _: object) -> None:
    """It raises nothing: unwinding would wait for child processes, and a second signal would cut it short."""
    for folder, maker in list(_makers.items()):
        if maker == os.getpid():  # a forked child inherits this handler
            _remove(folder)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process survives that


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _makers.pop(folder, None)


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError):  # it is locked, another user's, or gone already
        if not folder.is_symlink():
            with FileLock(folder / _LOCK, blocking=False):
                shutil.rmtree(folder)
