"""What two logistic models are told of a name in its text: is a company meant, and is the text about it?

Each clue is the place of a weight. scripts/companies/learn.py fits the weights to these very clues, so a change
here needs a new fit.
"""

from typing import Any

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.annotate.companies import words as w
from tickertide.operators.annotate.companies.table import Form, Kind, Role, Trait
from tickertide.operators.annotate.companies.words import mix

WEIGHTS = 1 << 20
# The rows of a name's clues. The words around it say how like a company's place its place is. That sum, times
# the weight at SLOPE, adds to the weights of the other clues of meaning.
SLOPE, AROUND, MEANING, ABOUT, CLUES = 0, 1, 7, 24, 46
SENTENCE, TITLE_CASE, CAPITALS = range(3)  # a line's style
_QUARTER = WEIGHTS // 4
_COMPANY = 1  # the key of any other company's name
_GROUPS = (
    Trait.RATING.value | Trait.SAYING.value | Trait.MARKETS.value | Trait.OWN.value | Trait.PASSING.value
)
_CUES = (Trait.RATING.value, Trait.SAYING.value, Trait.MARKETS.value, Trait.OWN.value, Trait.PASSING.value)


@njit()
def _note(clues: np.ndarray, row: int, first: Any, second: Any = 0, third: Any = 0, fourth: Any = 0) -> None:
    """The words around a name have half of the weights to themselves, and each of the two models a quarter."""
    key = np.int64(mix(mix(mix(mix(mix(row + 1, 0), first), second), third), fourth) >> np.uint64(32))
    if AROUND <= row < MEANING:
        clues[row] = key % (2 * _QUARTER)
    else:
        clues[row] = key % _QUARTER + (2 + (row >= ABOUT)) * _QUARTER


@njit()
def _sort(word: w.Row) -> int:
    """One of a few sorts of word, which tell more than the word where that is rare."""
    if word.traits & Trait.LEGAL_FORM.value and word.shape != w.LOWER:
        return 6
    if word.shape != w.TITLE:
        return word.shape
    if word.traits & Trait.INDUSTRY.value:
        return 7
    return 8 if word.traits & Trait.PLAIN.value else 9 if word.traits & Trait.PROPER.value else 10


@njit(cache=True)
def meaning_clues(
    clues: np.ndarray, words: np.ndarray, first: int, end: int, entry: w.Row, known: bool, initials: bool
) -> None:
    """`known`: the text names the company in another way. `initials`: the words before this one spell it."""
    word, before, after, kind = words[first], words[first - 1], words[end], np.int64(entry.kind)
    left, right, style = np.int64(word.gap), np.int64(after.gap), np.int64(word.style)
    group = 0 if kind <= Kind.COINED.value else 1 if kind < Kind.INITIALS.value else 2
    previous = mix(before.key if left != w.LINE else np.uint64(0), left)
    following = mix(after.key if right != w.LINE else np.uint64(0), right)
    cut = entry.form & Form.CUT.value
    _note(clues, SLOPE, group)

    _note(clues, AROUND, previous)
    _note(clues, AROUND + 1, following)
    _note(clues, AROUND + 2, previous, words[first - 2].key)
    _note(clues, AROUND + 3, following, words[end + 1].key)
    _note(clues, AROUND + 4, previous, following)
    _note(clues, AROUND + 5, words[end + 1].key)

    _note(clues, MEANING, kind)
    _note(clues, MEANING + 1, kind, entry.form & (Form.CUT.value | Form.SHARED.value))
    _note(clues, MEANING + 2, group, entry.size)
    _note(clues, MEANING + 3, kind, entry.size >= 2, cut)
    _note(clues, MEANING + 4, kind, word.shape, style)
    _note(clues, MEANING + 5, group, known)
    _note(clues, MEANING + 6, group, left, _sort(before) if left < w.QUOTE else 0, style)
    _note(clues, MEANING + 7, group, right, _sort(after) if right < w.QUOTE else 0, style)
    _note(clues, MEANING + 8, kind > Kind.LEGAL.value, cut, _sort(after) if right == w.SPACE else -1)
    _note(clues, MEANING + 9, kind > Kind.LEGAL.value, _sort(before) if left == w.SPACE else -1)
    _note(clues, MEANING + 10, group, left == w.OPEN and right == w.CLOSE, initials)
    _note(clues, MEANING + 11, group, min(words[end - 1].end - word.start, 7))
    _note(clues, MEANING + 12, entry.key, group)
    _note(clues, MEANING + 13, entry.key, previous)
    _note(clues, MEANING + 14, entry.key, following)
    _note(clues, MEANING + 15, group, previous)
    _note(clues, MEANING + 16, group, following)


@njit(cache=True)
def about_clues(
    clues: np.ndarray,
    words: np.ndarray,
    first: int,
    end: int,
    entry: w.Row,
    cues: int,
    earlier: bool,
    later: bool,
) -> None:
    """`cues` are the traits of the line's words. `earlier` and `later`: it names another company there."""
    role, before = np.int64(entry.role), words[first - 1]
    left, right = np.int64(words[first].gap), np.int64(words[end].gap)
    previous = mix(_key(before) if left != w.LINE else np.uint64(0), left)
    following = mix(_key(words[end]) if right != w.LINE else np.uint64(0), right)
    quoted, others = role != Role.NONE.value, earlier + 2 * later
    beyond = words[end + 1]
    _note(clues, ABOUT, role)
    _note(clues, ABOUT + 1, role, others)
    _note(clues, ABOUT + 2, quoted, others > 0, cues & Trait.RATING.value)
    _note(clues, ABOUT + 3, entry.key if quoted else np.uint64(0))
    _note(clues, ABOUT + 4, quoted, previous)
    _note(clues, ABOUT + 5, quoted, following)
    _note(clues, ABOUT + 6, quoted, previous, _key(words[first - 2]))
    _note(clues, ABOUT + 7, quoted, following, _key(beyond))
    _note(clues, ABOUT + 8, quoted, _key(beyond))
    _note(clues, ABOUT + 9, quoted, left, right)
    _note(clues, ABOUT + 10, quoted, before.traits & _GROUPS if left != w.LINE else 0)
    _note(clues, ABOUT + 11, quoted, words[end].traits & _GROUPS if right < w.STOP else -1)
    _note(clues, ABOUT + 12, quoted, beyond.traits & _GROUPS, _key(beyond) == _COMPANY)
    _note(clues, ABOUT + 13, quoted, entry.kind >= Kind.TICKER.value, entry.kind == Kind.LEGAL.value)
    _note(clues, ABOUT + 14, quoted, right, _sort(words[end]), _sort(beyond))
    _note(clues, ABOUT + 15, before.traits & _GROUPS, left, _key(words[first - 2]) == _COMPANY)
    _note(clues, ABOUT + 16, quoted, earlier, _key(before) == _COMPANY, left)
    for place, cue in enumerate(_CUES):
        _note(clues, ABOUT + 17 + place, quoted, cues & cue)


@njit()
def _key(word: w.Row) -> np.uint64:
    """The matcher sets `entry` to -2 in the words of a name that it has found."""
    return np.uint64(_COMPANY) if word.entry == -2 else word.key
