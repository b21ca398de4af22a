"""Makes anyone's text safe to show on a terminal."""

import json
import re

_PAST_ASCII = re.compile(r"[^\x00-\x7e]+")  # with DEL, the one control of ASCII that JSON leaves as it is


def printable(text: str) -> str:
    """On one line, with escape codes, bidi controls and their like spelled out."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in " ".join(text.split()))


def printable_json(encoded: bytes) -> bytes:
    """The same JSON values, with those characters as JSON's own escapes."""
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _PAST_ASCII.sub(_escaped, encoded.decode()).encode()


def _escaped(run: re.Match[str]) -> str:
    if run[0].isprintable():
        return run[0]
    return "".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in run[0])
