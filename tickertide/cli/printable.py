"""Makes anyone's text safe to show on a terminal."""

import json
import re

_DEL = 0x7F  # the one control of ASCII that JSON leaves as it is
_PAST_ASCII = re.compile(r"[^\x00-\x7e]+")  # and DEL


def printable(text: str) -> str:
    """On one line, with escape codes, bidi controls and their like spelled out."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in " ".join(text.split()))


def printable_json(encoded: bytes) -> bytes:
    """The same JSON values, with those characters as JSON's own escapes."""
    return b"\n".join(
        line if line.isascii() and _DEL not in line else _PAST_ASCII.sub(_escaped, line.decode()).encode()
        for line in encoded.split(b"\n")
    )


def _escaped(run: re.Match[str]) -> str:
    if run[0].isprintable():
        return run[0]
    return "".join(one if one.isprintable() else json.dumps(one)[1:-1] for one in run[0])
