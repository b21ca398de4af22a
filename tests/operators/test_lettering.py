"""Text that hides, expands or passes for other text."""

import math
import random
import tracemalloc

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.markets import Run, bar, filler, tweet
from tickertide.models.spans import Span
from tickertide.operators.annotate.fingerprints import fingerprints
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.lettering import legible, skeleton

PUMP = "is going to explode after earnings, strong buy, I love it, price target 60"
INVISIBLE = (
    "\u200b\u200c\u200d\u2060\ufeff\xad\u180e\u034f\u202e\u2066\ufe0f\u3164\U000e0041\U000e0100\x01\x7f\x9b"
)
SPACES = "\xa0\u1680\u2002\u2009\u200a\u202f\u205f\u2800\u3000\t"
MARKS = "\u0301\u0308\u0323\u0336\u0e31"
CYRILLIC = dict(
    zip("aeopcxyisI", "\u0430\u0435\u043e\u0440\u0441\u0445\u0443\u0456\u0455\u0406", strict=True)
)
GREEK = dict(zip("aoviI", "\u03b1\u03bf\u03bd\u03b9\u0399", strict=True))
SMALL_CAPITALS = dict(zip("aetr", "\u1d00\u1d07\u1d1b\u0280", strict=True))
DISGUISES = {
    "invisible": lambda one, dice: one + dice.choice(INVISIBLE),
    "spaces": lambda one, dice: dice.choice(SPACES) if one == " " else one,
    "marks": lambda one, dice: one + dice.choice(MARKS) if one.isalpha() else one,
    "cyrillic": lambda one, _: CYRILLIC.get(one, one),
    "greek": lambda one, _: GREEK.get(one, one),
    "small capitals": lambda one, _: SMALL_CAPITALS.get(one, one),
    "wide": lambda one, _: one if one == " " else chr(ord(one) + 0xFEE0),
    "mathematical": lambda one, _: chr(0x1D41A + ord(one) - 97) if one.islower() else one,
}


def disguised(text, disguise, number):
    dice = random.Random(number)
    return "".join(DISGUISES[disguise](one, dice) if dice.random() < 0.4 else one for one in text)


def tags_of(models, texts):
    return models.tagging(texts, [MentionFinder().in_tweet(text) for text in texts])


@pytest.mark.parametrize("disguise", DISGUISES)
def test_disguised_copies_are_one_voice_and_take_neither_the_target_nor_the_opinions(models, disguise):
    honest = [
        tweet(f"$ACME {view}, price target 44", author=f"honest{n}")
        for n, view in enumerate(
            (
                "margins look great and demand keeps growing, buying more",
                "terrible guidance and too much debt, I am selling here",
                "nice breakout on heavy volume, very bullish into the summer",
            )
        )
    ]

    def day(copy):
        flood = [tweet(f"$ACME {copy(n)}", author=f"bot{n}") for n in range(200)]
        run = Run(models).feed([bar("ACME", "2025-03-04", 41), *honest, *flood])
        signal = run.close()["ACME"]
        shown = {one.text for one in run.opinions if one.symbol == "ACME"}
        return signal, [post["text"] in shown for _, post in honest], len(shown)

    signal, *opinions = day(lambda n: disguised(PUMP, disguise, n))
    plain, *plain_opinions = day(lambda _: PUMP)
    assert (signal.buzz, signal.levels.target.price) == (4, 44)
    assert (signal.sentiment, signal.levels, opinions) == (plain.sentiment, plain.levels, plain_opinions)


RESPELLINGS = {
    "spaces in words": lambda one, dice: one + dice.choice(" \u200a\u202f\u2006\u2800"),
    "spaces lost": lambda one, dice: dice.choice(["", "\u200b"]) if one == " " else one,
    "digits for letters": lambda one, dice: dice.choice({"l": "I1", "i": "l1", "o": "0"}.get(one, one)),
}


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_respelled_copies_are_one_voice_with_their_text(models, respelling):
    dice, respell = random.Random(1), RESPELLINGS[respelling]
    copies = ["".join(respell(one, dice) if dice.random() < 0.2 else one for one in PUMP) for _ in range(200)]
    texts = [
        PUMP,
        *copies,
        f"{PUMP}\u200bhttps://t.co/a",
        *(f"{filler(n)}, price target 44" for n in range(3)),
    ]
    posts = [tweet(f"$ACME {text}", author=str(n)) for n, text in enumerate(texts)]
    signal = Run(models).feed([bar("ACME", "2025-03-04", 41), *posts]).close()["ACME"]
    assert (signal.buzz, signal.levels.target.price) == (4, 44)


def test_short_texts_with_other_numbers_or_words_share_no_key():
    texts = ["to 10", "to 11", "to 100", "to 48", "to 84", "Q3 up", "Q4 up", "is on", "is no"]
    keys = fingerprints([f"$ACME {text}" for text in texts])["keys"]
    assert all(len(set(column)) == len(texts) for column in keys.T.tolist())


def test_accents_and_quotation_marks_make_no_new_text():
    first, second = fingerprints(
        ["Acme's strong buy is not over", "Acme\u2019s str\xf8ng b\xfay is n\xf6t \u24deve\U0001f141"]
    )
    assert first == second


def test_keys_of_plain_text_are_those_that_snapshots_hold():
    assert fingerprints([f"RT @a: $ACME {PUMP}\n\thttp://t.co/x"])["keys"][0].tolist() == [
        2817993571,
        2101101205,
        1161897100,
        2514272742,
        1575068637,
        858176270,
        2223181388,
        2116645298,
        4153007440,
        3638226562,
        2245399219,
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Nestl\xe9 caf\xe9 \u2019s \U0001f680\u2026 5\xbd 10\xb2",
        "$5 \u0432 \u043c\u0435\u0441\u044f\u0446",
        "\u682a\u4fa1AAPL\u306f",
    ],
)
def test_other_languages_and_signs_are_read_as_written(text):
    assert legible(text) == (text, None)


def test_numerals_are_read_as_seen_and_placed_as_sent(models):
    text = "\u200b$ACME sales reach $1\u200b.2\xa0billion, target \uff14\uff18"
    (tags,), _ = tags_of(models, [text])
    found = [(one.text, text[one.start : one.end], one.value) for one in tags.mentions[0].numerals]
    assert found == [("1\u200b.2\xa0billion",) * 2 + (1.2e9,), ("\uff14\uff18",) * 2 + (48,)]


def test_a_post_with_odd_spaces_gives_the_same_opinion_and_levels(models):
    def day(space):
        text = "$ACME strong buy due to demand, target raised from $40 to $48".replace(" ", space)
        run = Run(models).feed([bar("ACME", "2025-03-04", 41), tweet(text)])
        return run.close()["ACME"].levels.target.price, [one.quality for one in run.opinions]

    assert day("\xa0") == day(" ")
    assert day("\xa0")[0] == 48 and day("\xa0")[1]


CROWD = [first + second for first in "ABCDEFGH" for second in "ABCDEFGH"]


@pytest.mark.parametrize(
    ("text", "symbols", "count"),
    [
        ("\ufdfa" * 32_700, ["A"], 2),
        ("\ufdfa " * 16_000, ["A"], 2),
        ("!?" * 16_000, ["A"], 6),
        ("5 " * 128, CROWD, 40),
    ],
    ids=["one word", "many words", "signs", "pairs"],
)
def test_the_tagger_reads_any_number_of_heavy_posts_in_little_memory(models, text, symbols, count):
    tags_of(models, ["$A up 5%"])
    tracemalloc.start()
    try:
        tagged, _ = models.tagging([text] * count, [[Span(0, 0, one) for one in symbols]] * count)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [len(tags.mentions) for tags in tagged] == [len(symbols)] * count
    assert peak < 100e6


ODD = [
    *INVISIBLE,
    *SPACES,
    *MARKS,
    *CYRILLIC.values(),
    *"\ufdfa\ufdfb\u3316\u33af\u2474\xbd\xb2\u0130\u0149\u0f73\u2026\uff04\uff15\u0663",
]
PLAIN = [
    *" \n.,-%$@&#;/(05kmc",
    "$ACME",
    " $GLBX ",
    "3M",
    "1.2",
    " billion",
    " target ",
    "from ",
    "http://",
    "RT ",
    filler(0),
]


@seed(14)
@settings(max_examples=250, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(ODD) | st.sampled_from(PLAIN) | st.characters(codec="utf-8"), max_size=40).map(
        "".join
    )
)
def test_the_parsers_survive_unicode_that_expands_or_hides(models, text):
    read = legible(text)
    assert len(read.text) == len(text if read.places is None else read.places)
    assert len(skeleton(text)) <= 4 * len(text)
    assert fingerprints([text.replace("a", "\u200ba")]) == fingerprints([text])

    text = f"$ACME {text}"
    (alone,), vector = tags_of(models, [text])
    (_, among, _), vectors = tags_of(models, ["\ufdfa 5 $A", text, "$B\u200b to 7"])
    assert among == alone and (vectors[1] == vector[0]).all()
    for numeral in (one for mention in alone.mentions for one in mention.numerals):
        assert numeral.text == text[numeral.start : numeral.end] != "" and math.isfinite(numeral.value)

    run = Run(models).feed(
        [tweet(text), ("news", {"id": 1, "time": "2025-03-04T15:00:00Z", "headline": text})]
    )
    assert run.rejects == [] and run.counts() == run.counts("news") == {"applied": 1}
