"""What a feed remembers across restarts: small versioned JSON files, each replaced whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import filelock
from msgspec import Raw, Struct, json

from tickertide.errors import InputError, StateError

T = TypeVar("T")
VERSION = 1


class _File(Struct):
    version: int
    state: Raw


class Stored(Generic[T]):
    """`state` is changed in place and then saved. A new one is `kind()`."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path = path
        try:
            file = json.decode(path.read_bytes(), type=_File)
            if file.version != VERSION:
                raise StateError(f"{path} has format {file.version}, not {VERSION}: upgrade tickertide")
            self.state = json.decode(file.state, type=kind)
        except FileNotFoundError:
            self.state = kind()
        except ValueError as error:
            raise StateError(
                f"{path} is damaged ({error}): restore it, or delete it to start afresh"
            ) from None

    def save(self) -> None:
        draft = self._path.with_suffix(".new")
        with draft.open("wb") as file:
            file.write(json.encode(_File(VERSION, Raw(json.encode(self.state)))))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)


@contextmanager
def holding(path: Path, kind: type[T]) -> Iterator[Stored[T]]:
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
        stored = Stored(path, kind)
        try:
            yield stored
        finally:
            stored.save()
    finally:
        lock.release()
