"""Makes anyone's text safe to show on a terminal."""


def printable(text: str) -> str:
    """On one line, with escape codes, bidi controls and their like spelled out."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in " ".join(text.split()))
