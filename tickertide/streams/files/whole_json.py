"""Cuts a JSON array, or a run of indented objects, into its items, in bounded memory and linear time.

A streaming parser would build each item before its size and depth could be judged.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import json

from tickertide.errors import InputError, RecordError
from tickertide.kernels.cache import njit
from tickertide.limits import FILE_ITEM_BYTES
from tickertide.operators.decoding import explain, too_deep, too_large

_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


def read_items(name: str, blocks: Iterable[bytes], in_array: bool) -> Iterator[tuple[int, bytes, object]]:
    """Each item's number from 1, its JSON on one line, and None; or its text and what is wrong."""
    number, item = 0, bytearray()
    depth, in_string, escaped = 0, False, False
    for block in blocks:
        ends, depth, in_string, escaped = _ends(
            np.frombuffer(block, np.uint8), in_array, depth, in_string, escaped
        )
        start = 0
        for end in ends.tolist():
            item += block[start : end if in_array else end + 1]
            if len(item) > FILE_ITEM_BYTES or item.strip():
                number += 1
                if block[end] == _OPEN_ARRAY:
                    raise _damaged(name, number, "it stands between two arrays")
                yield number, *_checked(name, number, bytes(item))
            start, item = end + 1, bytearray()
        if len(item) <= FILE_ITEM_BYTES:  # of a larger one, only the start is kept
            item += block[start:]
    if depth or item.strip():
        raise _damaged(name, number + 1, too_large() if len(item) > FILE_ITEM_BYTES else "it has no end")


def _checked(name: str, number: int, item: bytes) -> tuple[bytes, RecordError | None]:
    if len(item) > FILE_ITEM_BYTES:
        return item, too_large()
    try:
        return json.format(item, indent=-1), None
    except RecursionError:
        return item.strip(), too_deep()
    except ValueError as error:
        problem = explain(error, item)
    if problem.cause == "json":  # a stray quotation mark may have joined several items
        raise _damaged(name, number, problem)
    return item.strip(), problem


def _damaged(name: str, number: int, cause: object) -> InputError:
    return InputError(f"{name}: bad JSON in item {number} ({str(cause).removeprefix('bad JSON: ')}): mend it")


@njit(cache=True)
def _ends(
    block: np.ndarray, in_array: bool, depth: int, in_string: bool, escaped: bool
) -> tuple[np.ndarray, int, bool, bool]:
    """The outer array's brackets and commas, or each outer object's last brace; and the state after `block`."""
    ends, count = np.empty(len(block), np.int32), 0
    for at, byte in enumerate(block):
        is_end = False
        if in_string:
            in_string, escaped = escaped or byte != _QUOTE, not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_string = True
        elif byte in (_OPEN_ARRAY, _OPEN_OBJECT):
            is_end, depth = in_array and depth == 0 and byte == _OPEN_ARRAY, depth + 1
        elif byte in (_CLOSE_ARRAY, _CLOSE_OBJECT):
            is_end, depth = depth == 1, depth - 1
        elif byte == _COMMA:
            is_end = in_array and depth == 1
        if is_end:
            ends[count], count = at, count + 1
    return ends[:count], depth, in_string, escaped
