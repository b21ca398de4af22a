"""Keys that a text shares with its repeats: retweets, copies with another link, and small edits.

Case, lettering, punctuation, links, handles and a leading "RT" are ignored. Words fall into four buckets by
their hash. Six keys cover two buckets each, so one of them survives a change to any two words. The others cover
the first ten words, which survive a retweet's truncation, the last ten, the eight from the first cashtag
on, and all words but numbers. The last covers the letters and digits in their order, so it survives spaces that
are added or lost, and a 0 for an o, or an I or 1 for an l. Keys are stored: add one rather than change one.
"""

from collections.abc import Sequence

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.batch import KEYS
from tickertide.operators.lettering import skeleton

FINGERPRINT = np.dtype(
    [("keys", np.uint32, KEYS), ("sketch", np.uint64, 4), ("words", np.int32), ("retweet", np.bool_)],
    align=True,
)
_FEWEST_WORDS = 5  # a key on fewer would match unrelated texts, so it covers the whole text instead
_END_WORDS, _CASHTAG_WORDS = 10, 8
_DROPPED_BITS = np.uint64(16)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# By byte: a letter or digit in lower case, and 0 for the rest of ASCII. `_SHAPE` also joins those that look alike.
_LOWER = np.array(
    [byte if byte >= 128 else (byte | 32) * chr(byte).isalnum() for byte in range(256)], np.uint8
)
_SHAPE = np.frombuffer(_LOWER.tobytes().translate(bytes.maketrans(b"ilo", b"110")), np.uint8)


def fingerprints(texts: Sequence[str]) -> np.ndarray:
    """One FINGERPRINT a text. `sketch` has a bit for each of its words."""
    encoded = [skeleton(text).encode() for text in texts]
    ends = np.cumsum([len(one) for one in encoded], dtype=np.int64)
    prints = np.zeros(len(texts), FINGERPRINT)
    _fill(np.frombuffer(b"".join(encoded), np.uint8), ends, prints)
    return prints


@njit(cache=True, nogil=True)
def _fill(data: np.ndarray, ends: np.ndarray, prints: np.ndarray) -> None:
    words, sums, counts = np.empty(len(data) + 1, np.uint64), np.zeros(5, np.uint64), np.zeros(5, np.int64)
    at = 0
    for index in range(len(ends)):
        mine, start, end = prints[index], at, ends[index]
        sums[:], counts[:], count, cashtag = 0, 0, 0, -1  # of the four buckets, and of all but numbers
        spelling = np.uint64(0)
        while at < end:
            stop = at
            while stop < end and data[stop] > 32:
                stop += 1
            if at == start and stop == at + 2 and data[at] | 32 == 114 and data[at + 1] | 32 == 116:
                mine["retweet"] = True
            elif not _ignored(data[at:stop]):
                word, is_number, length = _hash(data[at:stop])
                stop = at + length
                if word:
                    spelling = _spelled_on(spelling, data[at:stop])
                    bucket, bit = np.int64(word >> np.uint64(62)), np.int64(word >> np.uint64(50)) & 255
                    for slot, counted in ((bucket, True), (4, not is_number)):
                        if counted:
                            sums[slot] += word
                            counts[slot] += 1
                    mine["sketch"][bit >> 6] |= np.uint64(1) << np.uint64(bit & 63)
                    if cashtag < 0 and data[at] == 36 and not is_number:
                        cashtag = count
                    words[count] = word
                    count += 1
            at = min(stop + 1, end)
        mine["words"] = count
        whole, key = words[:count].sum(), 0
        for first in range(4):
            for second in range(first):
                enough = counts[first] + counts[second] >= _FEWEST_WORDS
                mine["keys"][key] = (sums[first] + sums[second] if enough else whole) >> _DROPPED_BITS
                key += 1
        has_phrase = 0 <= cashtag <= count - _CASHTAG_WORDS
        for covered in (
            words[: min(count, _END_WORDS)].sum(),
            words[max(count - _END_WORDS, 0) : count].sum(),
            words[cashtag : cashtag + _CASHTAG_WORDS].sum() if has_phrase else whole,
            sums[4] if counts[4] >= _FEWEST_WORDS - 1 else whole,
            spelling * _MULTIPLIER,
        ):
            mine["keys"][key] = covered >> _DROPPED_BITS
            key += 1


@njit(cache=True, inline="always")
def _ignored(token: np.ndarray) -> bool:
    """A handle, an HTML entity, a link, or the word that a retweet's ellipsis cut short."""
    if len(token) < 3:
        return False
    return (
        token[0] == 64
        or (token[0] == 38 and token[-1] == 59)
        or (len(token) > 3 and token[0] == 104 and token[1] == token[2] == 116 and token[3] == 112)
        or token[0] == token[1] == token[2] == 119
        or (token[-3] == 0xE2 and token[-2] == 0x80 and token[-1] == 0xA6)
    )


@njit(cache=True, inline="always")
def _hash(token: np.ndarray) -> tuple[np.uint64, bool, int]:
    """Of the token up to any hyphen: the hash (0 for punctuation alone), whether it is a number, its length."""
    word, is_number = np.uint64(0), True
    for length, byte in enumerate(token):
        if byte == 45:
            return word * _MULTIPLIER, is_number, length
        if _LOWER[byte]:
            word = _mixed(word, _LOWER[byte])
            is_number &= byte <= 57
    return word * _MULTIPLIER, is_number, len(token)


@njit(cache=True, inline="always")
def _spelled_on(spelling: np.uint64, token: np.ndarray) -> np.uint64:
    """The hash `spelling` with the token's letters and digits, up to a link that has lost its space."""
    for at, byte in enumerate(token):
        if byte == 104 and _ignored(token[at:]):
            break
        if _SHAPE[byte]:
            spelling = _mixed(spelling, _SHAPE[byte])
    return spelling


@njit(cache=True, inline="always")
def _mixed(state: np.uint64, byte: np.uint8) -> np.uint64:
    state = (state + np.uint64(byte)) * _MULTIPLIER
    return state ^ state >> np.uint64(29)
