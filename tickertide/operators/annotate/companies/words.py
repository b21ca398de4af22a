"""Cuts a text into words, each with a key that ignores case and accents.

A phrase's key is that of its words run together, so "Exxon Mobil" and "ExxonMobil" are one name.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tickertide.kernels.cache import njit

# A word's shape. ODD is "iRobot".
LOWER, TITLE, UPPER, ODD, NUMBER, NO_WORD = range(6)
# What stands before a word. A name may run across those before COMMA.
SPACE, HYPHEN, APOSTROPHE, DOT, SLASH, QUOTE, STOP, COMMA, OTHER, DASH, COLON, CLOSE, OPEN, SIGN, LINE = (
    range(15)
)

WORD = np.dtype(
    [
        ("key", np.uint64),
        ("start", np.int32),
        ("end", np.int32),
        ("traits", np.int32),  # this and the next two are the table's and the matcher's to fill
        ("entry", np.int32),
        ("style", np.int8),
        ("shape", np.int8),
        ("gap", np.int8),
    ],
    align=True,
)
Row: TypeAlias = Any  # of a structured array, whose fields numba reads as attributes
MARGIN = 2  # empty words on either side of a text's, so that every word has neighbours

_SEED, _MULTIPLIER = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)
_SMALL, _CAPITAL, _DIGIT, _UNSEEN, _AMPERSAND = range(16, 21)
_MARKS = {
    SPACE: "®™*+_",
    HYPHEN: "-\u2010\u2011",
    APOSTROPHE: "'\u2019\u2018`",
    DOT: ".!",
    SLASH: "/",
    QUOTE: '"“”',
    COMMA: ",",
    DASH: "\u2013—|;?…",
    COLON: ":",
    CLOSE: ")]",
    OPEN: "([",
    SIGN: "$@",
    LINE: "\n",
    _UNSEEN: "".join(map(chr, range(0x300, 0x370))),
    _AMPERSAND: "&",
}


def _alphabet() -> tuple[np.ndarray, np.ndarray]:
    """For each character of the basic plane, its role and its small letter with no accent."""
    roles, folded = np.full(1 << 16, OTHER, np.uint8), np.arange(1 << 16, dtype=np.uint16)
    roles[0x530:0x2000] = roles[0x3040:0xD800] = _CAPITAL  # scripts with no case
    for code in (*range(0x530), *range(0x2000, 0x2060), 0x3000):
        character = chr(code)
        if character.isspace():
            roles[code] = SPACE
        elif character.isalpha() or character.isdecimal():
            roles[code] = _DIGIT if character.isdecimal() else _SMALL if character.islower() else _CAPITAL
            folded[code] = ord(unicodedata.normalize("NFD", character.lower())[0])
    for role, marks in _MARKS.items():
        roles[list(map(ord, marks))] = role
    return roles, folded


ALPHABET = _alphabet()


def characters_of(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The texts' code points, and where each text starts and the last one ends."""
    bounds = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=bounds[1:])
    return np.frombuffer(bytearray("".join(texts), "utf-32-le", "surrogatepass"), np.uint32), bounds


def phrase_keys(phrases: Sequence[str]) -> list[list[int]]:
    """For each phrase, the keys of its first word, of its first two, and so on."""
    keys, ends = _phrase_keys(*characters_of(phrases), *ALPHABET)
    flat, stops = keys.tolist(), ends.tolist()
    return [flat[start:end] for start, end in zip([0, *stops], stops, strict=False)]


@njit(cache=True)
def _phrase_keys(
    characters: np.ndarray, bounds: np.ndarray, roles: np.ndarray, folded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    keys, ends, count = np.empty(len(characters), np.uint64), np.empty(len(bounds) - 1, np.int64), 0
    for phrase in range(len(ends)):
        text, key = characters[bounds[phrase] : bounds[phrase + 1]], _SEED
        words = np.empty(len(text) + 2 * MARGIN, WORD)
        for at in range(MARGIN, split(text, roles, folded, words)):
            keys[count] = key = extended(key, text, words[at].start, words[at].end, roles, folded)
            count += 1
        ends[phrase] = count
    return keys[:count], ends


@njit()
def mix(key: Any, value: Any) -> np.uint64:
    key = (np.uint64(key) ^ np.uint64(value)) * _MULTIPLIER
    return key ^ (key >> np.uint64(32))


@njit(cache=True)
def extended(
    key: np.uint64, text: np.ndarray, start: int, end: int, roles: np.ndarray, folded: np.ndarray
) -> np.uint64:
    """The key of a phrase with one more word. "&" reads as "and"."""
    if text[start] == ord("&"):
        return mix(mix(mix(key, ord("a")), ord("n")), ord("d"))
    for at in range(start, end):
        if roles[text[at]] != _UNSEEN:
            key = mix(key, folded[text[at]])
    return key


@njit(cache=True)
def split(text: np.ndarray, roles: np.ndarray, folded: np.ndarray, words: np.ndarray) -> int:
    """Fills `words` from MARGIN on, and returns where they end. Links and HTML entities are no words."""
    count, at, gap, spaced = MARGIN, 0, LINE, False
    while at < len(text):
        start, role = at, (roles[text[at]] if text[at] < len(roles) else OTHER)
        key, capitals, smalls = _SEED, 0, 0
        if role == _AMPERSAND:
            at, role = _entity(text, at)
            if role == _AMPERSAND:
                key, smalls = extended(key, text, start, at, roles, folded), 1
        elif _SMALL <= role <= _DIGIT:
            while at < len(text):
                its = roles[text[at]] if text[at] < len(roles) else OTHER
                if its < _SMALL or its > _UNSEEN:
                    break
                if its != _UNSEEN:
                    key = mix(key, folded[text[at]])
                    capitals, smalls = capitals + (its == _CAPITAL), smalls + (its == _SMALL)
                at += 1
            if _opens_link(text, start, at):
                while at < len(text) and text[at] > ord('"') and text[at] != ord("<") and text[at] != 0xA0:
                    at += 1
                role = OTHER
        else:
            at += 1
        if role <= LINE:
            spaced |= role == SPACE
            if gap == OPEN and role == CLOSE:  # brackets around a listing, which is blanked out
                gap = SPACE
            elif gap == SIGN and role != LINE:
                gap = OTHER
            else:
                gap = SIGN if role == SIGN else max(gap, role)
        elif role != _UNSEEN:
            word = words[count]
            word.key, word.start, word.end, word.gap = key, start, at, _spaced(gap) if spaced else gap
            if not capitals:
                word.shape = LOWER if smalls else NUMBER
            else:
                word.shape = UPPER if not smalls else ODD if role == _SMALL else TITLE
            count, gap, spaced = count + 1, SPACE, False
    for place in range(2 * MARGIN):
        word = words[place if place < MARGIN else count + place - MARGIN]
        word.key, word.traits, word.entry, word.style, word.shape = 0, 0, -1, 0, NO_WORD
        word.start, word.end, word.gap = 0, 0, CLOSE if place == MARGIN and gap == CLOSE else LINE
    return count


@njit()
def _spaced(gap: int) -> int:
    return DASH if gap == HYPHEN else QUOTE if gap == APOSTROPHE else STOP if gap == DOT else gap


@njit()
def _entity(text: np.ndarray, at: int) -> tuple[int, int]:
    """Where "&", "&amp;", "&nbsp;" or "&#39;" ends, and its role."""
    for end in range(at + 3, min(at + 8, len(text))):
        if text[end] == ord(";") and text[at + 1] > ord(" "):
            first = text[at + 1]
            if first == ord("a") and end == at + 4:
                return end + 1, _AMPERSAND
            if first == ord("#") or first >= ord("a"):
                return end + 1, SPACE if first == ord("n") else APOSTROPHE
    return at + 1, _AMPERSAND


@njit()
def _opens_link(text: np.ndarray, start: int, end: int) -> bool:
    if end + 2 >= len(text):
        return False
    if text[end] == ord(":"):
        return text[end + 1] == text[end + 2] == ord("/")
    return (
        text[end] == ord(".")
        and end == start + 3
        and text[start] == text[start + 1] == text[start + 2] == ord("w")
    )
