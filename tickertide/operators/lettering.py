"""Reads a text as a person sees it, whichever of Unicode's many spellings it was sent in."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_ODD = re.compile(r"[^\n\r -~]")
_ODD_SPACE = re.compile("[\t\v\f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000]")
_BESIDE_PLAIN = re.compile(r"[^\x00-\x7f](?:(?<=[0-9A-Za-z].)|(?=[A-Za-z]))")
# What Unicode says to show as nothing (Default_Ignorable_Code_Point), apart from the format characters.
_IGNORABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff]"
)
_LATIN_NAME = re.compile(
    r"(?:LATIN (?:CAPITAL |SMALL )*LETTER|SYMBOL LETTER|SMALL CAPITAL) ([A-Z])(?: WITH .*)?$"
)
_LONGEST = 4  # characters that one may stand for
_REMEMBERED = 1 << 14


class Legible(NamedTuple):
    """`places` has each character's offset in the text as sent, or is None if none has moved."""

    text: str
    places: Sequence[int] | None = None

    def from_sent(self, start: int, end: int) -> tuple[int, int]:
        if self.places is None:
            return start, end
        return bisect_left(self.places, start), bisect_left(self.places, end)

    def to_sent(self, start: int, end: int) -> tuple[int, int]:
        if self.places is None or start == end:
            return start, end
        return self.places[start], self.places[end - 1] + 1


def plain_spaces(text: str) -> str:
    return text if text.isascii() and "\t" not in text else _ODD_SPACE.sub(" ", text)


def legible(text: str) -> Legible:
    """Without invisible characters, and with plain spaces, letters and digits for wide or styled ones.

    Other alphabets stay as they are, unless the text passes their letters off as Latin ones.

    >>> legible("\\uff42uy\\xa0n\\u200b\\u043ew").text
    'buy now'
    """
    if (text.isascii() and text.isprintable()) or not (odd := set(_ODD.findall(text))):
        return Legible(text)
    table = {ord(one): _shown(one) for one in odd}
    if any(map(_may_disguise, odd)) and any(map(_may_disguise, _BESIDE_PLAIN.findall(text.translate(table)))):
        table = {ord(one): _unmasked(one) for one in odd}
    elif all(table[ord(one)] == one for one in odd):
        return Legible(text)
    hidden = {chr(code) for code, shown in table.items() if not shown}
    places = [at for at, one in enumerate(text) if one not in hidden] if hidden else None
    return Legible(text.translate(table), places)


def skeleton(text: str) -> str:
    """The same for texts that look alike. It is for comparing, not for reading: Russian comes out garbled.

    >>> skeleton("\\u0405tr\\xf6ng \\U0001d41b\\u2060uy")
    'Strong buy'
    """
    return text if text.isascii() and text.isprintable() else _ODD.sub(lambda odd: _bare(odd[0]), text)


@lru_cache(_REMEMBERED)
def _shown(character: str) -> str:
    """One character or none."""
    if _ODD_SPACE.match(character):
        return " "
    if unicodedata.category(character) in ("Cc", "Cf", "Cs") or _IGNORABLE.match(character):
        return ""
    if unicodedata.decomposition(character).startswith(("<wide>", "<font>", "<small>")):
        plain = unicodedata.normalize("NFKC", character)
        return plain if len(plain) == 1 and plain.isascii() else character
    return character


@lru_cache(_REMEMBERED)
def _may_disguise(character: str) -> bool:
    """Whether it is out of place in a Latin word, as neither the é of café nor an emoji is."""
    shown = _shown(character)
    return _unmasked(character) != shown and not ("\x80" <= shown < "\u0250")


def _unmasked(character: str) -> str:
    """One character or none. Only a letter becomes a letter, so that no numeral is made up or lost."""
    kind, bare = unicodedata.category(character), _bare(character)
    if kind in ("Mn", "Mc"):
        return ""
    is_letter = kind[0] == "L" and len(bare) == 1 and bare.isascii() and bare.isalpha()
    return bare if is_letter else _shown(character)


@lru_cache(_REMEMBERED)
def _bare(character: str) -> str:
    if (shown := _shown(character)).isascii() or character == "…":  # which shows that a word was cut short
        return shown
    if unicodedata.category(character)[0] in "CM":
        return ""
    parts = _without_marks(character)
    # A character's own look comes before that of its parts: U+03F2 is a sigma, and looks like c.
    plain = (not parts.isascii() and _look_alike(character)) or "".join(
        _look_alike(one) or one for one in parts
    )
    return plain if len(plain) <= _LONGEST else character


def _without_marks(text: str) -> str:
    return "".join(one for one in unicodedata.normalize("NFKD", text) if unicodedata.category(one)[0] != "M")


def _look_alike(character: str) -> str | None:
    """The ASCII that it passes for, by Unicode's list of confusables (UTS 39) or by its name."""
    if character.isascii():
        return character
    from confusable_homoglyphs.confusables import confusables_data  # 1 MB of JSON, which ASCII does not need

    if named := _LATIN_NAME.search(unicodedata.name(character, "")):
        return named[1].lower() if character.islower() else named[1]
    for form in (character, character.upper()):  # a small Cyrillic letter is often a small capital
        for other in confusables_data.get(form, ()):
            plain = _without_marks(other["c"])
            if plain and plain.isascii():
                # The list has one entry for I, l and 1, one for O and 0, and writes m as rn.
                if form.isdigit():
                    return {"l": "1", "O": "0"}.get(plain, plain)
                plain = "I" if plain == "l" and form.isupper() else "m" if plain == "rn" else plain
                return plain if form == character else plain.lower()
    return None
