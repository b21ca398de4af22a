"""Turns whatever a Python caller gives as a record into bytes, which `decode` then accepts or rejects."""

import reprlib
from collections.abc import Mapping
from itertools import chain
from typing import Any

import msgspec

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.operators.decoding import Unencodable, half_a_character, too_deep, too_large

_FLAT = frozenset((str, int, float, bool, type(None)))
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxdict, _BRIEF.maxstring, _BRIEF.maxother = 2, 12, 300, 100


def encoded(record: object) -> bytes:
    """A line of JSON as it is, and anything else as JSON. It never raises for a record's own fault."""
    try:
        if isinstance(record, str):
            return record.encode()
        if isinstance(record, bytes | bytearray | memoryview):
            return bytes(record)
        if type(record) is not dict or not _FLAT.issuperset(map(type, record.values())):
            _check_size(record)
        return msgspec.json.encode(record, enc_hook=_plain)
    except MemoryError:
        raise
    except Exception as error:  # a record's own methods may raise anything
        return _unencodable(record, error)


def _check_size(record: object) -> None:
    """A few lists that hold each other many times over would be written out without end."""
    level, room = [record], limits.RECORD_BYTES
    for _ in range(limits.NESTING + 1):
        below: list[object] = []
        for value in level:
            if type(value) is str:
                room -= len(value)
            elif isinstance(value, Mapping | list | tuple | set | frozenset):
                room -= len(value)
                if room >= 0:
                    below += chain(value, value.values()) if isinstance(value, Mapping) else value
        if room < 0:
            raise too_deep() if any(value is record for value in below) else too_large()
        if not (level := below):
            return
    raise too_deep()


def _plain(value: Any) -> Any:
    """pandas' timestamps, numpy's numbers, and mappings that are no dict."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise RecordError(f"record holds a {type(value).__name__}, which JSON cannot")


def _unencodable(record: object, error: Exception) -> Unencodable:
    try:
        described = _BRIEF.repr(record)
    except Exception:
        described = f"<{type(record).__name__}>"
    stand_in = Unencodable(described.encode(errors="backslashreplace"))
    if isinstance(error, RecordError):
        stand_in.error = error
    elif isinstance(error, RecursionError):
        stand_in.error = too_deep()
    elif isinstance(error, UnicodeEncodeError):
        stand_in.error = half_a_character(ascii(error.object[error.start])[1:-1])
    else:
        stand_in.error = RecordError(f"record cannot be written as JSON: {error!a}")
    return stand_in
