"""What a feed remembers across restarts: small versioned JSON files, each replaced whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import filelock
from msgspec import Raw, Struct, json

from tickertide.errors import DamagedError, InputError, StateError
from tickertide.operators.codec import Format

T = TypeVar("T")


class _File(Struct):
    version: int
    state: Raw


class Stored(Generic[T]):
    """`state` is changed in place and then saved. A new one has the layout's defaults."""

    def __init__(self, path: Path, form: Format[T]) -> None:
        self._path, self._version = path, form.version
        try:
            file = json.decode(path.read_bytes(), type=_File)
            self.state = form.read(file.version, file.state)
        except FileNotFoundError:
            self.state = form.layout()
        except (ValueError, DamagedError) as error:
            raise StateError(
                f"{path} is damaged ({error}): restore it, or delete it to start afresh"
            ) from None
        except StateError as error:
            raise StateError(f"{path} is refused: {error}") from None

    def save(self) -> None:
        draft = self._path.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(json.encode(_File(self._version, Raw(json.encode(self.state)))))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)


@contextmanager
def holding(path: Path, form: Format[T]) -> Iterator[Stored[T]]:
    """The file's state, for this process alone. It is saved again at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another feed is using {path}: stop it, or give this one its own --data-dir"
        ) from None
    try:
        stored = Stored(path, form)
        try:
            yield stored
        finally:
            stored.save()
    finally:
        lock.release()
