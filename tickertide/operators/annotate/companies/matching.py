"""Finds the companies in a batch of texts: at each word the longest name that its context bears out."""

import math

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.operators.annotate.companies import NAMED, TAGGED
from tickertide.operators.annotate.companies import clues as c
from tickertide.operators.annotate.companies import words as w
from tickertide.operators.annotate.companies.table import Form, Kind, Trait, slot_of

# `first` and `stop` count words, and `start` and `end` characters. `meant` and `about` are chances.
FOUND = np.dtype(
    [
        *((name, np.int32) for name in ("text", "start", "end", "company", "entry", "first", "stop")),
        ("meant", np.float32),
        ("about", np.float32),
    ]
)
KNOWN = np.dtype([("text", np.int32), ("company", np.int32), ("how", np.int32)])

_LONGEST = 12  # words in a name
_TAG_ODDS = 3.0  # the log-odds that a vendor's tag adds
_SURE = 20.0


@njit(cache=True, nogil=True)
def match(
    characters: np.ndarray,
    bounds: np.ndarray,
    known: np.ndarray,
    companies: int,
    roles: np.ndarray,
    folded: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    trace: np.ndarray,
) -> np.ndarray:
    """The names in order. With rows in `trace`, also those judged to be no company, and the clues of each."""
    longest = 0
    for number in range(len(bounds) - 1):
        longest = max(longest, bounds[number + 1] - bounds[number])
    words, found = np.empty(longest + 2 * w.MARGIN, w.WORD), np.empty(len(characters), FOUND)
    # A company is known in a text if its mark is at least that text's number times 4, plus 1.
    marks, clues = np.zeros(companies + 1, np.int64), np.zeros(c.CLUES, np.int32)
    options, later = np.empty(_LONGEST, np.int64), np.empty(_LONGEST, np.int64)
    count = told = 0
    for number in range(len(bounds) - 1):
        text, base, opening = characters[bounds[number] : bounds[number + 1]], 4 * number, count
        while told < len(known) and known[told].text == number:
            company = known[told].company
            marks[company], told = max(marks[company], base + known[told].how), told + 1
        end = w.split(text, roles, folded, words)
        _look_up(words, end, slots)
        at = w.MARGIN
        while at < end:
            word = words[at]
            if (word.entry < 0 and not word.traits & Trait.OPENS.value) or word.gap == w.SIGN:
                at += 1
                continue
            stop = at + 1
            for size in range(_names_from(at, words, text, roles, folded, slots, options), 0, -1):
                if options[size - 1] < 0:
                    continue
                entry, odds = _best(
                    options[size - 1], at, at + size, words, text, entries, weights, marks, base, clues
                )
                if entry < 0:
                    continue
                if entries[entry].kind == Kind.NO_COMPANY.value:
                    # Of two such phrases that overlap, the later stands: "Target price target".
                    sizes = _names_from(at + size - 1, words, text, roles, folded, slots, later)
                    if sizes > 1 and later[1] >= 0 and entries[later[1]].kind == Kind.NO_COMPANY.value:
                        continue
                    stop = at + size
                    break
                if odds > 0 or (len(trace) and count < len(found)):
                    one = found[count]
                    one.text, one.entry, one.company = number, entry, entries[entry].company
                    one.first, one.stop, one.start, one.end = (
                        at,
                        at + size,
                        word.start,
                        words[at + size - 1].end,
                    )
                    one.meant, one.about = _chance(odds), 1
                    _record(trace, count, clues, 0)
                    count += 1
                if odds > 0:
                    stop = at + size
                    if count > opening + 1 and not len(trace):
                        _settle_brackets(found[count - 2], found[count - 1], words, entries)
                    marks[found[count - 1].company] = base + NAMED
                    break
            at = stop
        if count > opening:
            _weigh(found, opening, count, words, end, entries, weights, clues, trace)
    return found[:count].copy()


@njit()
def _record(trace: np.ndarray, name: int, clues: np.ndarray, start: int) -> None:
    if name < len(trace):
        for row in range(start, c.CLUES):  # a slice would take seconds to compile
            trace[name, row] = clues[row]


@njit()
def _chance(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))


@njit(cache=True)
def _look_up(words: np.ndarray, end: int, slots: np.ndarray) -> None:
    """Gives each word its traits, its first entry and its line's style."""
    line, small, capital, loud = w.MARGIN, 0, 0, 0
    for at in range(w.MARGIN, end):
        word = words[at]
        slot = slots[slot_of(slots, word.key)]
        word.traits, word.entry = slot.traits, slot.entry - 1
        if slot.traits & Trait.PLAIN.value and word.end - word.start > 2 and at > line:
            small += word.shape == w.LOWER and word.end - word.start > 3
            capital, loud = capital + (word.shape == w.TITLE), loud + (word.shape == w.UPPER)
        if at + 1 == end or words[at + 1].gap == w.LINE:
            style = (
                c.CAPITALS if loud > small + capital else c.TITLE_CASE if capital > 2 * small else c.SENTENCE
            )
            for each in range(line, at + 1):
                words[each].style = style
            line, small, capital, loud = at + 1, 0, 0, 0


@njit()
def _names_from(
    at: int,
    words: np.ndarray,
    text: np.ndarray,
    roles: np.ndarray,
    folded: np.ndarray,
    slots: np.ndarray,
    options: np.ndarray,
) -> int:
    """Sets `options` to the first entry, or -1, of one word, of two, and so on. Returns how many there are."""
    key, traits, size = words[at].key, words[at].traits, 1
    options[0] = words[at].entry
    while traits & Trait.OPENS.value and size < _LONGEST:
        word, last = words[at + size], words[at + size - 1]
        legal = word.traits & Trait.LEGAL_FORM.value
        if word.shape == w.NO_WORD or word.gap > (w.COMMA if legal else w.STOP):
            break
        if word.gap == w.STOP and not legal and last.end - last.start > 4:  # a sentence's end, unlike "Bros."
            break
        key = w.extended(key, text, word.start, word.end, roles, folded)
        slot = slots[slot_of(slots, key)]
        traits, options[size], size = slot.traits, slot.entry - 1, size + 1
    return size


@njit()
def _best(
    option: int,
    first: int,
    stop: int,
    words: np.ndarray,
    text: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    marks: np.ndarray,
    base: int,
    clues: np.ndarray,
) -> tuple[int, float]:
    """Which of a key's entries these words are, or -1, and the log-odds that they mean a company."""
    best, standing, bracketed = -1, -1, -1
    if words[stop].gap == w.OPEN and words[stop].shape == w.UPPER:
        bracketed = _ticker(words[stop], entries)
    in_brackets = words[first].gap == w.OPEN and words[stop].gap == w.CLOSE
    for at in range(option, len(entries)):
        entry = entries[at]
        if entry.key != entries[option].key:
            break
        if not _is_spelled(entry, words, first, stop):
            continue
        if entry.kind == Kind.NO_COMPANY.value:
            return (at, 0.0) if best < 0 else (best, _SURE)
        known = NAMED if entry.company == bracketed else max(marks[entry.company] - base, 0)
        its = 2 * known + (in_brackets and entry.kind >= Kind.TICKER.value)
        if its > standing and (known or not entry.form & Form.IF_KNOWN.value):
            best, standing = at, its
    if best < 0 or entries[best].kind == Kind.GIVEN.value:
        return best, _SURE
    initials = in_brackets and _is_initials(words, first, text)
    c.meaning_clues(clues, words, first, stop, entries[best], standing // 2 == NAMED, initials)
    around = odds = 0.0
    for row in range(c.AROUND, c.MEANING):
        around += weights[clues[row]]
    for row in range(c.MEANING, c.ABOUT):
        odds += weights[clues[row]]
    return best, odds + weights[clues[c.SLOPE]] * around + _TAG_ODDS * (standing // 2 == TAGGED)


@njit()
def _is_spelled(entry: w.Row, words: np.ndarray, first: int, stop: int) -> bool:
    """A name keeps its capitals, and is not the middle of "U.S.A." or of "O'Neil"."""
    word, last, after = words[first], words[stop - 1], words[stop]
    if entry.kind == Kind.NO_COMPANY.value:
        return stop > first + 1
    if word.gap == w.APOSTROPHE or (word.gap == w.DOT and word.end - word.start < 3):
        return False
    if entry.form & Form.ONE_WORD.value and stop > first + 1:
        is_possessive = stop == first + 2 and last.gap == w.APOSTROPHE and not word.traits & Trait.PLAIN.value
        if entry.kind >= Kind.INITIALS.value or not is_possessive:
            return False
    if entry.kind >= Kind.TICKER.value and (stop > first + 1) != (
        last.gap != w.SPACE and not entry.form & Form.ONE_WORD.value
    ):
        return False  # only "BRK.B" is two words
    if entry.form & Form.CAPITALS.value:
        # By "&", as in "S&P".
        joined = (after.end - after.start == 1 and after.start == last.end) or (
            word.start == words[first - 1].end and first > w.MARGIN
        )
        is_start = after.gap == w.DOT and after.shape == w.UPPER  # of "U.S." or "CNR.TO"
        if last.end - word.start == 1 and (word.gap != w.OPEN or after.gap != w.CLOSE):
            return False
        return word.shape == w.UPPER and last.shape in (w.UPPER, w.NUMBER) and not joined and not is_start
    if entry.form & Form.ANY_CASE.value:
        return True
    is_tail = last.gap in (w.APOSTROPHE, w.DOT, w.HYPHEN) or last.traits & Trait.LEGAL_FORM.value
    return word.shape != w.LOWER and (last.shape != w.LOWER or bool(is_tail))


@njit()
def _ticker(word: w.Row, entries: np.ndarray) -> int:
    """The company whose ticker the word is, or -1."""
    at = word.entry
    while 0 <= at < len(entries) and entries[at].key == word.key:
        if entries[at].kind >= Kind.TICKER.value:
            return entries[at].company
        at += 1
    return -1


@njit()
def _is_initials(words: np.ndarray, at: int, text: np.ndarray) -> bool:
    """As in "pulmonary arterial hypertension (PAH)"."""
    size = words[at].end - words[at].start
    if at - size < w.MARGIN:
        return False
    for letter in range(size):
        if text[words[at - size + letter].start] | 32 != text[words[at].start + letter] | 32:
            return False
    return True


@njit()
def _settle_brackets(name: w.Row, ticker: w.Row, words: w.Row, entries: w.Row) -> None:
    """A name and the ticker in brackets after it are one company. A sure name outlives its ticker."""
    if name.stop == ticker.first and words[ticker.first].gap == w.OPEN and words[ticker.stop].gap == w.CLOSE:
        kind = entries[name.entry].kind
        if entries[ticker.entry].kind >= Kind.TICKER.value > kind:
            if kind <= Kind.PHRASE.value:
                ticker.company = name.company
            else:
                name.company = ticker.company


@njit(cache=True)
def _weigh(
    found: np.ndarray,
    opening: int,
    count: int,
    words: np.ndarray,
    end: int,
    entries: np.ndarray,
    weights: np.ndarray,
    clues: np.ndarray,
    trace: np.ndarray,
) -> None:
    """Sets `about` in one text's names, a line at a time."""
    at, line = opening, w.MARGIN
    while at < count:
        cues, stop = words[line].traits, line + 1
        while stop < end and words[stop].gap != w.LINE:
            cues, stop = cues | words[stop].traits, stop + 1
        start, leader, trailer = at, -1, -1
        while at < count and found[at].first < stop:
            if found[at].meant > 0.5:
                leader, trailer = found[at].company if leader < 0 else leader, found[at].company
                for word in range(found[at].first, found[at].stop):
                    words[word].entry, words[word].traits = -2, 0
            at += 1
        for place in range(start, at):
            one, after = found[place], found[place].stop
            if words[after].gap == w.OPEN and words[after + 1].gap == w.CLOSE:
                after += 1
                words[after].gap = w.SPACE if words[after].shape != w.NO_WORD else w.LINE
            c.about_clues(
                clues,
                words,
                one.first,
                after,
                entries[one.entry],
                cues,
                leader != one.company,
                trailer != one.company,
            )
            odds = 0.0
            for row in range(c.ABOUT, c.CLUES):
                odds += weights[clues[row]]
            one.about = _chance(odds)
            _record(trace, place, clues, c.ABOUT)
        line = stop
