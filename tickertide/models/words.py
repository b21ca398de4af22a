"""Turns a batch of texts into tokens, word by word, with each word spelled only the first time that it is met."""

import secrets
import threading
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tickertide.kernels.cache import njit

TOKENS_A_CHARACTER = 2  # at most, with a word's space as one of its characters

_SLOTS, _MOST_TOKENS = 1 << 19, 1 << 21  # past half of the first, or the second, all is forgotten
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
_SCHEME = np.frombuffer(b"https://", np.uint8)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NONE = -1
_SPELLED_AT_ONCE = 1024  # words


class Substitutions(NamedTuple):
    """Characters `starts:ends` of each of `texts` read as one of `tokens`. In order, and without overlap."""

    texts: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    tokens: np.ndarray


class Words:
    """`spell` gives each of some words its tokens. A word that opens with a web scheme is `link` and a line
    feed is `line_feed`, or nothing where that is None. Threads may share one instance.

    Normalisation makes up to 18 characters of one, so a word is cut at TOKENS_A_CHARACTER, which ordinary
    writing does not reach.

    Words are remembered by a 64-bit hash, with a secret seed so that nobody can write two that clash.
    """

    _tokens: np.ndarray  # of all known words; `_places` has each slot's start and end in it
    _count: int
    _used: int

    def __init__(
        self, spell: Callable[[list[str]], Sequence[Sequence[int]]], link: int | None, line_feed: int | None
    ) -> None:
        self._spell, self._lock = spell, threading.Lock()
        self._fixed = tuple(_NONE if token is None else token for token in (link, line_feed))
        self._seed = np.uint64(secrets.randbits(64))
        self._forget(_SLOTS)

    def __call__(
        self, texts: Sequence[str], marks: Substitutions
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tokens (int32), each text's offset in them and their end, and each mark's place."""
        joined = "".join(texts)
        characters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        hashes, words, text_ends, marked = _split(characters, lengths, marks, self._seed, *self._fixed)
        with self._lock:
            if 2 * (self._count + len(hashes)) > len(self._hashes) or self._used > _MOST_TOKENS:
                self._forget(max(_SLOTS, 1 << (2 * len(hashes)).bit_length()))
            slots, new = _claim(self._hashes, hashes)
            try:
                for at in range(0, len(new), _SPELLED_AT_ONCE):
                    some = new[at : at + _SPELLED_AT_ONCE]
                    self._learn(slots[some], [joined[start:end] for start, end in words[some].tolist()])
            except BaseException:
                self._forget(_SLOTS)  # or the claimed slots would pass for words with no tokens
                raise
            return _gather(slots, words, text_ends, marked, self._places, self._tokens)

    def _learn(self, slots: np.ndarray, words: list[str]) -> None:
        spelled = [
            tokens[: TOKENS_A_CHARACTER * (len(word) + 1)]
            for word, tokens in zip(words, self._spell(words), strict=True)
        ]
        lengths = np.fromiter(map(len, spelled), np.int32, len(spelled))
        ends = self._used + lengths.cumsum()
        if ends[-1] > len(self._tokens):
            self._tokens = np.resize(self._tokens, 2 * ends[-1])
        self._tokens[self._used : ends[-1]] = list(chain.from_iterable(spelled))
        self._places[slots, 0], self._places[slots, 1] = ends - lengths, ends
        self._count, self._used = self._count + len(words), int(ends[-1])

    def _forget(self, slots: int) -> None:
        self._hashes, self._places = np.zeros(slots, np.uint64), np.zeros((slots, 2), np.int32)
        self._tokens, self._count, self._used = np.zeros(1024, np.int32), 0, 0


@njit(cache=True)
def _split(
    characters: np.ndarray,
    lengths: np.ndarray,
    marks: Substitutions,
    seed: np.uint64,
    link: int,
    line_feed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each word's hash and (start, end), or 0 and (token, 0); then the words that end texts, and the marks'."""
    room = len(characters) + len(marks.texts)
    hashes, words = np.empty(room, np.uint64), np.empty((room, 2), np.int32)
    text_ends, marked = np.empty(len(lengths), np.int64), np.empty(len(marks.texts), np.int64)
    count = mark = origin = 0
    for text in range(len(lengths)):
        at, end = origin, origin + lengths[text]
        while True:
            has_mark = mark < len(marked) and marks.texts[mark] == text
            stop = min(origin + marks.starts[mark], end) if has_mark else end
            while at < stop:
                start, state = at, seed
                while at < stop and not _IS_SPACE[min(characters[at], len(_IS_SPACE) - 1)]:
                    state = (state ^ np.uint64(characters[at])) * _MULTIPLIER
                    state ^= state >> np.uint64(32)
                    at += 1
                if at == start:
                    token, at = line_feed if characters[at] == 10 else _NONE, at + 1
                elif _is_link(characters, start, at):
                    token = link
                else:
                    hashes[count], words[count, 0], words[count, 1] = state | np.uint64(1), start, at
                    count += 1
                    continue
                if token != _NONE:
                    hashes[count], words[count, 0] = 0, token
                    count += 1
            if not has_mark:
                break
            hashes[count], words[count, 0], marked[mark] = 0, marks.tokens[mark], count
            at, count, mark = max(at, origin + marks.ends[mark]), count + 1, mark + 1
        text_ends[text], origin = count, end
    return hashes[:count], words[:count], text_ends, marked


@njit(inline="always")
def _is_link(characters: np.ndarray, at: int, end: int) -> bool:
    for place in range(len(_SCHEME)):
        if at < end and characters[at] == _SCHEME[place]:
            at += 1
        elif place != 4:  # the s
            return False
    return True


@njit(cache=True)
def _claim(table: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's slot in an open hash table, and the words that took a free one."""
    slots, new, count = np.full(len(hashes), _NONE), np.empty(len(hashes), np.int64), 0
    for word in range(len(hashes)):
        if hashes[word]:
            slot = np.int64(hashes[word] >> np.uint64(1)) & (len(table) - 1)
            while table[slot] and table[slot] != hashes[word]:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                table[slot], new[count], count = hashes[word], word, count + 1
            slots[word] = slot
    return slots, new[:count]


@njit(cache=True)
def _gather(
    slots: np.ndarray,
    words: np.ndarray,
    text_ends: np.ndarray,
    marked: np.ndarray,
    places: np.ndarray,
    known: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    before = np.zeros(len(slots) + 1, np.int64)  # tokens before each word
    for word, slot in enumerate(slots):
        before[word + 1] = before[word] + (1 if slot == _NONE else places[slot, 1] - places[slot, 0])
    tokens, offsets = np.empty(before[-1], np.int32), np.zeros(len(text_ends) + 1, np.int64)
    for word, slot in enumerate(slots):
        for piece in range(before[word + 1] - before[word]):
            tokens[before[word] + piece] = words[word, 0] if slot == _NONE else known[places[slot, 0] + piece]
    for text, word in enumerate(text_ends):
        offsets[text + 1] = before[word]
    for mark, word in enumerate(marked):
        marked[mark] = before[word]
    return tokens, offsets, marked
