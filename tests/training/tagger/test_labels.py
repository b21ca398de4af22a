import csv

import numpy as np
import pytest

from tickertide.errors import InputError
from tickertide.models.tagger.passages import CATEGORIES, Attachments, Sentiments
from tickertide.training.tagger.attachment import attachment_excess
from tickertide.training.tagger.examples import Example, fingerprint
from tickertide.training.tagger.labelled_sets import READERS, load_sets
from tickertide.training.tagger.own_labels import read_own_labels, with_cashtags
from tickertide.training.tagger.phrases import invent_levels, invent_opinions
from tickertide.training.tagger.review import apply_review, write_review
from tickertide.training.tagger.scores import Score, macro_f1, numeral_scores, sentiment_scores, weighted_f1
from tickertide.training.tagger.unlabelled import fresh_posts

POSITIVE, NEUTRAL, NEGATIVE = range(3)


class AlwaysNeutral:
    def sentiments(self, posts):
        row = np.array([[0.3, 0.6, 0.1]])
        return Sentiments(row.repeat(len(posts), 0), row.repeat(sum(len(post.symbols) for post in posts), 0))


@pytest.fixture
def labels(tmp_path):
    def read(text):
        (tmp_path / "mine.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_own_labels(tmp_path / "mine.csv")

    return read


def test_a_spreadsheets_csv_reads_like_a_plain_one(labels):
    plain = labels('text,label\n"$A up, a lot",positive\n')
    assert labels("\ufeffMy labels\r\nSentiment;Text;\r\nBullish ;$A up, a lot;\r\n;;\r\n") == plain
    assert (plain[0].sentiment, plain[0].mentions) == (POSITIVE, {"A": POSITIVE})


@pytest.mark.parametrize(
    ("written", "saved"), [("187.50", "187.5"), ("3,400", "3400"), ("15%", "15.00%"), ("$.50", "$0.50")]
)
def test_a_numeral_that_a_spreadsheet_rewrote_is_found_by_its_value(labels, written, saved):
    (example,) = labels(f'text,numeral,category\n"$A 7 then {written}",{saved},forecast\n')
    assert example.categories == {1: CATEGORIES.index("forecast")}


def test_rows_of_one_text_add_up(labels):
    (example,) = labels(
        "text,symbol,label,numeral,category,attached\n"
        "$A to $48 not $B,a,positive,$48,Forecast,yes\n$A to $48 not $B,B,negative,48,,no\n"
    )
    assert (example.sentiment, example.mentions) == (None, {"A": POSITIVE, "B": NEGATIVE})
    assert example.attached == {("A", 0): True, ("B", 0): False}
    assert example.categories == {0: CATEGORIES.index("forecast")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label\nup,positive\ndown,1\n", "mine.csv:3: the label is '1'"),
        ("text,label\n,positive\n", "mine.csv:2: the text is empty"),
        ("text,label\nup, a lot,positive\n", "mine.csv:2: the row has 3 cells"),
        ("text,label,symbol\n$A up,positive,B\n", r"mine.csv:2: the text has no \$B"),
        ("text,numeral,category\n$A to 4,5,forecast\n", "mine.csv:2: the text has no numeral '5'"),
        ("text,numeral,category\n$A to 4,4,hope\n", "mine.csv:2: the category is 'hope'"),
        ("words,label\nup,positive\n", "mine.csv:1: no header names text"),
        ("text,label\n", "no rows"),
        (b"text,label\ncaf\xe9,neutral\n", "mine.csv:2: this is not UTF-8"),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_cause(labels, text, message):
    with pytest.raises(InputError, match=message):
        labels(text)


def test_a_text_tested_in_one_set_is_trained_on_in_none(tmp_path):
    (tmp_path / "sent_train.csv").write_text("text,label\n$A soars today,1\nsomething else,2\n")
    (tmp_path / "sent_valid.csv").write_text("text,label\nRT @x: $B SOARS today! https://t.co/1,1\n")
    sets = load_sets([f"twitter_fin_news={tmp_path}"])
    assert [example.post.text for example in sets[0].train + sets[0].tuning] == ["something else"]
    posts = [with_cashtags(text) for text in ("$C soars today", "news in 1 hour", "news in 2 hour")]
    kept = fresh_posts(posts, sets) + fresh_posts(posts, sets, held_out=True)
    assert [post.text for post in kept] == ["news in 1 hour"]


def test_the_review_file_keeps_formulas_as_text_and_its_edits_come_back(labels, tmp_path):
    examples = labels(
        "text,label\n=cmd() $A,positive\n@you $B flat,neutral\n-5% $C,negative\n+1 $D,positive\n"
    )
    path = tmp_path / "review.csv"
    assert write_review(path, AlwaysNeutral(), examples) == 3
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert [row[-1] for row in rows] == ["'=cmd() $A", "'-5% $C", "'+1 $D"]
    rows[0][1], rows[1][1] = "Negative", "drop"
    path.write_text("\r\n".join(";".join(row) for row in (header, *reversed(rows))))
    assert apply_review(path, examples) == 2
    assert [(example.sentiment, example.mentions) for example in examples] == [
        (NEGATIVE, {"A": NEGATIVE}),
        (NEUTRAL, {"B": NEUTRAL}),
        (None, {}),
        (POSITIVE, {"D": POSITIVE}),
    ]


def test_a_review_of_other_data_is_refused(labels, tmp_path):
    (tmp_path / "review.csv").write_text("id,label\nr00,positive\n")
    with pytest.raises(InputError, match=r"review\.csv:2: no training text has the id"):
        apply_review(tmp_path / "review.csv", labels("text,label\nup,positive\n"))


def test_f1_against_a_worked_example():
    outcomes = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 2], [3, 2, 2]])
    assert Score("", macro_f1, outcomes).estimate().value == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert Score("", weighted_f1, outcomes).estimate().value == pytest.approx((3 * 4 / 5 + 2 / 3) / 4)


def test_the_sign_ignores_neutral(labels):
    examples = labels("text,label\na,positive\nb,positive\nc,positive\nd,negative\n")
    (score,) = sentiment_scores(AlwaysNeutral(), "stockemotions", examples * 3)
    value, low, high = score.estimate()
    assert low < value == score.baseline() == 0.75 < high
    assert not list(numeral_scores(AlwaysNeutral(), "stockemotions", examples))


def test_invented_posts_are_repeatable_and_their_labels_lie_where_the_finders_look():
    examples = invent_opinions(1500, 1) + invent_levels(500, 1)
    assert examples[:1500] == invent_opinions(1500, 1)
    assert not any(set(example.post.text) & set("{}()<") for example in examples)
    agreeing = sum(with_cashtags(example.post.text) == example.post for example in examples)
    assert agreeing > 0.99 * len(examples)


def test_the_public_sets_load_whole_and_apart(real_data):
    sets = {one.name: one for one in load_sets([f"{name}={real_data / name}" for name in READERS])}
    assert len(sets["twitter_fin_news"].test) == 2388
    assert len(sets["stockemotions"].test) == 1000
    assert all(example.mentions for example in sets["sentfin"].train + sets["sentfin"].test)
    assert sum(len(example.attached) for example in sets["finnum2"].test) == 1109
    tested = {fingerprint(example.post.text) for one in sets.values() for example in one.test}
    assert not any(
        fingerprint(e.post.text) in tested for one in sets.values() for e in one.train + one.tuning
    )


@pytest.mark.parametrize(("posts", "excess"), [(200, np.log(3)), (20, 0)])
def test_attachments_are_shifted_to_the_labels_share_where_there_are_enough(posts, excess):
    class Eager:
        def attachments(self, posts):
            return Attachments(np.linspace(0.5, 1, len(posts)), np.ones((len(posts), 1)))

    examples = [Example(with_cashtags("$A 5"), attached={("A", 0): bool(n % 2)}) for n in range(posts)]
    assert attachment_excess(Eager(), examples) == pytest.approx(excess)
