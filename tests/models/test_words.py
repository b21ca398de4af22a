import random

import numpy as np
import pytest

from tickertide.models import words
from tickertide.models.words import Substitutions, Words

LINK, LINE_FEED, MARK = 1, 2, 3
NO_MARKS = Substitutions(*np.zeros((4, 0), np.int64))


def letters(some):
    return [list(map(ord, word)) for word in some]


def random_texts(count):
    rng = random.Random(count)
    parts = [
        "a",
        "bc",
        "é",
        "🚀",
        "\ud800",
        " ",
        "  ",
        "\t",
        "\u3000",
        "\xa0",
        "http:/",
        "http://",
        "https://",
    ]
    return ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(count)]


def expected(text):
    split = [
        [LINK] if word.startswith(("http://", "https://")) else letters([word])[0] for word in text.split()
    ]
    return [token for word in split for token in word]


@pytest.mark.parametrize("slots", [4, 1 << 12])
def test_words_are_those_of_split_however_full_the_table(monkeypatch, slots):
    monkeypatch.setattr(words, "_SLOTS", slots)
    encode = Words(letters, LINK, None)
    for count in (0, 1, 300, 2, 300):
        tokens, offsets, _ = encode(texts := random_texts(count), NO_MARKS)
        assert [part.tolist() for part in np.split(tokens, offsets)[1:-1]] == list(map(expected, texts))


def test_a_mark_cuts_a_word_and_may_be_empty():
    marks = Substitutions(*np.array([[0, 1, 1], [1, 0, 2], [3, 0, 3], [MARK] * 3]))
    tokens, offsets, places = Words(letters, None, LINE_FEED)(["a$Xb\nhttp://c", "d 5"], marks)
    assert tokens.tolist() == [97, MARK, 98, LINE_FEED, MARK, 100, MARK]
    assert (offsets.tolist(), places.tolist()) == ([0, 4, 7], [1, 4, 6])


def test_a_word_is_spelled_once_unless_that_failed():
    asked = []

    def spell(some):
        asked.append(some)
        if len(asked) == 1:
            raise MemoryError
        return letters(some)

    encode = Words(spell, None, None)
    with pytest.raises(MemoryError):
        encode(["a"], NO_MARKS)
    assert encode(["a b a"], NO_MARKS)[0].tolist() == [97, 98, 97]
    assert encode(["b c"], NO_MARKS)[0].tolist() == [98, 99]
    assert asked == [["a"], ["a", "b"], ["c"]]
