import random
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.models.folder import open_model
from tickertide.models.tagger.passages import SENTIMENTS
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging, Tags
from tickertide.training.tagger.own_labels import read_own_labels
from tickertide.training.tagger.phrases import invent_levels, invent_opinions

FINDER = MentionFinder({"ACME": ["Acme"], "GLBX": ["Globex"]})


@pytest.fixture(scope="module")
def tagging():
    return Tagging(open_model())


@pytest.fixture(scope="module")
def tag(tagging):
    return lambda text: tagging([text], [FINDER.in_tweet(text)])[0][0]


def assert_valid(text, tags):
    assert isinstance(tags, Tags)
    for one in (tags, *tags.mentions):
        chances = msgspec.structs.asdict(one.probabilities)
        assert sum(chances.values()) == pytest.approx(1, abs=2e-4)
        assert chances[one.sentiment] == max(chances.values())
    for mention in tags.mentions:
        assert all(text[n.start : n.end] == n.text and 0.5 <= n.p <= 1 for n in mention.numerals)


def test_each_stock_gets_its_own_sentiment(tag):
    tags = tag("$AAA crushing it while $BBB keeps bleeding")
    assert [(m.symbol, m.sentiment) for m in tags.mentions] == [("AAA", "positive"), ("BBB", "negative")]


def test_each_stock_gets_its_own_numerals(tag):
    first, second = tag("$ACME to 48, stop 39.5. Sold $GLBX at $212").mentions
    assert [(n.start, n.value, n.category) for n in first.numerals] == [
        (9, 48, "forecast"),
        (18, 39.5, "stop_loss"),
    ]
    assert [(n.value, n.category) for n in second.numerals] == [(212, "sell_price")]


def test_offsets_count_the_characters_as_sent(tag):
    text = "🚀 S&amp;P aside, $ACME target 48"
    assert [(n.start, n.end) for n in tag(text).mentions[0].numerals] == [(len(text) - 2, len(text))]


def test_news_names_and_unspelled_symbols_are_mentions(tagging):
    texts = ["Acme surges as Globex slumps", "Profit warning sends shares tumbling"]
    (named, unspelled), _ = tagging(texts, [FINDER.in_news(texts[0], []), FINDER.in_news(texts[1], ["INIT"])])
    assert [(m.symbol, m.sentiment) for m in named.mentions] == [("ACME", "positive"), ("GLBX", "negative")]
    assert [(m.symbol, m.sentiment) for m in unspelled.mentions] == [("INIT", "negative")]


def test_a_stock_that_the_text_does_not_spell_gets_the_whole_texts_sentiment(tagging):
    text = "Acme soars while Initech plunges"
    [tags], _ = tagging([text], [FINDER.in_news(text, ["INIT", "ACME"])])
    assert [(one.symbol, one.probabilities == tags.probabilities) for one in tags.mentions] == [
        ("ACME", False),
        ("INIT", True),
    ]


def test_tags_do_not_depend_on_the_ticker(tag):
    said = {
        msgspec.json.encode([tags.probabilities, tags.mentions[0].probabilities])
        for tags in (
            tag(f"not sure ${symbol} can hold up") for symbol in ("TSLA", "aapl", "F", "BRK.B", "ZZZZZ")
        )
    }
    assert len(said) == 1


def test_a_posts_tags_do_not_depend_on_its_batch(tagging):
    texts = [e.post.text for e in invent_opinions(400, 7) + invent_levels(200, 7)] + ["", "no stock, 12"]
    random.Random(0).shuffle(texts)
    spans = [FINDER.in_tweet(text) for text in texts]
    together, vectors = tagging(texts, spans)
    for size in (1, 7, 300):
        parts = [tagging(texts[at : at + size], spans[at : at + size]) for at in range(0, len(texts), size)]
        assert [tags for some, _ in parts for tags in some] == together
        assert np.array_equal(np.concatenate([some for _, some in parts]), vectors)


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "🚀🚀",
        "株価が上がる $ACME 48円",
        "سهم $ACME ٤٨",
        "< stock> \0 \ud800 &#99999999;",
        "$ACME " + "up " * 10_000,
    ],
    ids=["empty", "blank", "emoji", "japanese", "arabic", "odd", "long"],
)
def test_any_text_gives_valid_tags_and_a_unit_vector(tagging, text):
    (tags,), vectors = tagging([text], [FINDER.in_tweet(text)])
    assert_valid(text, tags)
    assert len(tags.mentions) == text.count("$ACME")
    assert np.linalg.norm(vectors[0]) == pytest.approx(1, abs=1e-5)


@given(
    st.lists(
        st.sampled_from(["$A", "$BB", "1", ".5", "k", "-", " ", "\n", "@", "&amp;"]) | st.text(max_size=3)
    )
)
def test_jumbles_give_valid_tags(tag, parts):
    text = "".join(parts)
    assert_valid(text, tag(text))


def test_too_many_numerals_refuse_only_their_own_post(tagging, tag):
    texts = ["$A " + "1 " * (limits.NUMERALS_A_POST + 1), "$A " + "1 " * limits.NUMERALS_A_POST, "$B to 9"]
    (refused, at_the_limit, other), vectors = tagging(texts, [FINDER.in_tweet(text) for text in texts])
    assert isinstance(refused, RecordError)
    assert "129 numerals" in str(refused)
    assert_valid(texts[1], at_the_limit)
    assert other == tag(texts[2])
    assert vectors.shape == (3, 64)


def test_an_empty_batch_is_empty(tagging):
    tags, vectors = tagging([], [])
    assert (tags, vectors.shape, vectors.dtype) == ([], (0, 64), np.float32)


def test_vectors_of_like_posts_are_nearer(tagging):
    texts = ["$A raises its dividend", "$B announces a higher quarterly payout", "$C recalls faulty airbags"]
    _, (first, like, unlike) = tagging(texts, [FINDER.in_tweet(text) for text in texts])
    assert first @ like > first @ unlike + 0.1


def test_the_packaged_tagger_imports_neither_torch_nor_transformers():
    program = (
        "import sys; from tickertide.operators.annotate.tagging import Tagging;"
        "from tickertide.models.folder import open_model; Tagging(open_model())(['up 5%'], [[]]);"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_traders_talk_is_mostly_understood(tag):
    """The posts are model-written and model-labelled, and no training reads them."""
    examples = read_own_labels(Path(__file__).with_name("trader_posts.csv"))
    right = [
        mention.sentiment == SENTIMENTS[example.mentions[mention.symbol]]
        for example in examples
        for mention in tag(example.post.text).mentions
        if mention.symbol in example.mentions
    ]
    assert np.mean(right) > 0.75
