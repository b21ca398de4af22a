"""Tells JSON lines, whole JSON and tables apart, and reads a file's records with the right reader."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO

from tickertide.errors import RecordError
from tickertide.limits import FILE_ITEM_BYTES
from tickertide.operators.decoding import too_large
from tickertide.records import Source
from tickertide.streams.files import posts, price_tables
from tickertide.streams.files.documents import Document
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.files.times import Times

Entry = tuple[int, bytes, object]  # a line, its record and None; or a line, its text and what is wrong

FIELDS = frozenset(price_tables.SPELLINGS).union(*posts.SPELLINGS.values())
_HEAD_BYTES = 1 << 16
_WHOLE_JSON = re.compile(rb'\s*(?:(\[)\s*[{\]]|\{[^\S\n]*\n\s*")')


@contextmanager
def open_entries(
    document: Document, source: Source, inputs: Inputs
) -> Iterator[tuple[Iterator[Entry], bool]]:
    """The file's unchecked records, and whether they are posts in some vendor's JSON, yet to be `converted`."""
    with document.open() as stream:
        start = stream.read(_HEAD_BYTES)
        head = start.removeprefix(codecs.BOM_UTF8)
        if whole := _WHOLE_JSON.match(head):
            from tickertide.streams.files.whole_json import read_items  # loads numba

            yield read_items(document.name, _blocks(head, stream), in_array=bool(whole[1])), source != "bars"
        elif _is_json_lines(document.name, head):
            yield _lines(_blocks(head, stream)), source != "bars"
        elif source == "bars":
            yield price_tables.read_prices(document, head, inputs), False
        else:
            yield posts.read_posts(document, head, inputs, source), False


def converted(entries: Iterable[Entry], source: Source, inputs: Inputs) -> Iterator[Entry]:
    """Vendors' posts as our records. Any stretch of a file can be converted by itself."""
    times = Times(inputs)
    for line, raw, problem in entries:
        if problem:
            yield line, raw, problem
            continue
        try:
            found = posts.split_posts(raw)
        except RecordError as error:
            yield line, raw, error
            continue
        for post in found:
            try:
                yield line, posts.to_record(post, source, times), None
            except RecordError as error:
                yield line, post if isinstance(post, bytes) else raw, error


def _is_json_lines(name: str, head: bytes) -> bool:
    if head.lstrip()[:1] in (b"{", b""):
        return True
    if head.startswith(b"PAR1") or b"\0" in head[:4]:
        return False
    return bool(re.search(r"(?i)\.(jsonl|ndjson)\b", name)) or 2 * head.count(b"\n{") >= max(
        head.count(b"\n"), 1
    )


def _blocks(head: bytes, stream: IO[bytes]) -> Iterator[bytes]:
    yield head
    yield from iter(partial(stream.read, 1 << 20), b"")


def _lines(blocks: Iterable[bytes]) -> Iterator[Entry]:
    """The numbered lines that are not blank. Of an endless one, only the start is kept."""
    number, rest = 0, b""
    for block in chain(blocks, [b"\n"]):
        if len(rest) > FILE_ITEM_BYTES and b"\n" not in block:
            continue
        *lines, rest = (rest + block).split(b"\n")
        for line in lines:
            number += 1
            if len(line) > FILE_ITEM_BYTES:
                yield number, line, too_large()
            elif line := line.strip():
                yield number, line.removeprefix(codecs.BOM_UTF8), None  # files joined by `cat` have several
