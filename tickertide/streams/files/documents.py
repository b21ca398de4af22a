"""Finds the files under the paths given, inside zip archives too, and opens them decompressed."""

import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from xopen import xopen

from tickertide.errors import InputError, TickertideError
from tickertide.staging import staging_folder

_NOT_DATA = re.compile(
    r"\..*|~\$.*|__MACOSX|_SUCCESS|_(common_)?metadata|thumbs\.db|desktop\.ini"
    r"|(readme|licen[cs]e|copying|notice|changelog|citation)(\.(txt|cff))?"
    r"|.*\.(md|rst|pdf|png|jpe?g|svg|py|ipynb|crc)",
    re.IGNORECASE,
)
_UNREADABLE = {
    re.compile(r"\.(xls[xmb]?|ods|numbers)$", re.IGNORECASE): "is a workbook: save its sheet as CSV UTF-8",
    re.compile(
        r"\.(tar(\.\w+)?|tgz|7z|rar)$", re.IGNORECASE
    ): "is an archive: unpack it, and give its folder",
}


@dataclass(frozen=True)
class Document:
    """One file. It can be opened more than once."""

    name: str
    stored: Path | Callable[[], IO[bytes]]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.open_stored() as stored, xopen(stored, "rb", threads=0) as stream:
                yield stream
        except TickertideError:
            raise
        except Exception as error:
            damaged = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
            # Each of the decompressors that xopen may pick has an error class of its own.
            if isinstance(error, damaged) or re.search("zlib|zstd", type(error).__module__):
                cause = getattr(error, "strerror", None) or f"{error}; fetch or compress it again"
                raise InputError(f"{self.name} cannot be read: {cause}") from None
            raise

    def open_stored(self) -> AbstractContextManager[IO[bytes]]:
        return self.stored.open("rb") if isinstance(self.stored, Path) else self.stored()


def find_documents(paths: Sequence[Path], stack: ExitStack) -> list[Document]:
    """Each file once, in an order that does not depend on that of `paths`. `stack` keeps archives open."""
    found: dict[str, list[Document]] = {}
    for path in paths:
        try:
            files = (
                dict(_walk(path, str(path.resolve()), set()))
                if path.is_dir()
                else {str(path.resolve()): path}
            )
            for real, file in files.items():
                found[real] = found.get(real) or _documents(file, stack)
        except OSError as error:
            raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from None
        if not any(found[real] for real in files):
            raise InputError(f"{path} holds no file to read: check the path")
    return [document for real in sorted(found) for document in found[real]]


def _walk(folder: Path, real_folder: str, seen: set[str]) -> Iterator[tuple[str, Path]]:
    """Each data file's real path, and the path by which the user knows it."""
    seen.add(real_folder)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if _NOT_DATA.fullmatch(entry.name):
            continue
        real = os.path.realpath(entry) if entry.is_symlink() else real_folder + os.sep + entry.name
        if not entry.is_dir():
            yield real, folder / entry.name
        elif real not in seen:
            yield from _walk(folder / entry.name, real, seen)


def _documents(file: Path, stack: ExitStack) -> list[Document]:
    name = os.fsencode(file).decode(errors="replace")
    if not file.is_file():  # a pipe can be read only once
        with file.open("rb") as pipe:
            file = stack.enter_context(staging_folder()) / "piped"
            with file.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
    documents = _members(name, file, stack) if name.lower().endswith(".zip") else [Document(name, file)]
    for document in documents:
        for pattern, advice in _UNREADABLE.items():
            if pattern.search(document.name):
                raise InputError(f"{document.name} {advice}")
    return documents


def _members(name: str, file: Path, stack: ExitStack) -> list[Document]:
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
        members = [
            member
            for member in sorted(archive.infolist(), key=lambda member: member.filename)
            if not member.is_dir() and not any(map(_NOT_DATA.fullmatch, Path(member.filename).parts))
        ]
        if members:
            archive.open(members[0]).close()  # it may be encrypted, or packed by an unknown method
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{name} cannot be read: {error}; unpack it, and give its folder") from None
    return [Document(f"{name}/{member.filename}", partial(archive.open, member)) for member in members]
