"""The three recipes from end to end, on a tiny transformer and invented labels."""

import csv
import json
import re
from dataclasses import replace

import pytest
import torch
import transformers

from tickertide.cli.text_models import evaluate_tagger, train_numerals, train_sentiment, train_tagger
from tickertide.errors import InputError, ModelError
from tickertide.models.folder import open_model
from tickertide.models.tagger.tagger import Tagger
from tickertide.models.tagger.teachers import WINDOW, NumeralTeacher, SentimentTeacher, Settings
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging
from tickertide.training import opinions
from tickertide.training.tagger import numerals, sentiment, teacher_answers
from tickertide.training.tagger.fine_tuning import Schedule
from tickertide.training.tagger.own_labels import with_cashtags

MOODS = {"soars": "positive", "reports": "neutral", "sinks": "negative"}
FILLERS = [first + second for first in "bcdfghjk" for second in ("a", "e", "i", "o", "u", "y")]
FAST = Schedule(epochs=12, rate=3e-3, head_rate=1e-2, frozen=0, batch_tokens=256)


def tag(folder, text):
    return Tagging(open_model(folder))([text], [MentionFinder().in_tweet(text)])[0][0]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = tmp_path_factory.mktemp("text")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "$", "a", "b", "4", "9", "stop", "target"]
    words += ["ticker", "number", *MOODS, *FILLERS]
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained(
        work / "tiny"
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(
        work / "tiny"
    )
    with (work / "mine.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label", "symbol", "numeral", "category"])
        for filler in FILLERS:
            writer.writerows([f"$A {word} {filler}", label] for word, label in MOODS.items())
            writer.writerow([f"$A stop 4 {filler}", "", "A", "4", "stop_loss"])
            writer.writerow([f"$A target 9 {filler}", "", "A", "9", "forecast"])
    tweets = [{"id": f, "time": "2024-01-02T15:00:00Z", "text": f"{f} {f} $B sinks 9"} for f in FILLERS]
    (work / "tweets.jsonl").write_text("\n".join(map(json.dumps, tweets)))
    return work


@pytest.fixture(scope="module")
def full(work):
    """Random weights need a faster schedule than pretrained ones."""
    options = {"data": [str(work / "mine.csv")], "out": work / "full", "pretrained": str(work / "tiny")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentiment, "PAPER", replace(sentiment.PAPER, step_one=FAST, step_two=FAST))
        patch.setitem(numerals.RUNS, "xlm-roberta", replace(numerals.RUNS["xlm-roberta"], schedule=FAST))
        train_sentiment(**options, invented=0)
        train_numerals(**options, invented=0)
    return work / "full"


def test_full_size_parts_learn_their_labels_and_take_over_tagging(full):
    assert open_model(full).parts >= {"sentiment", "numerals", "tagger"}
    assert (full.parent / "full-review.csv").read_text("utf-8-sig").startswith('"id","label"')
    assert [tag(full, f"$B {word} ba").mentions[0].sentiment for word in MOODS] == list(MOODS.values())
    assert [(n.value, n.category) for n in tag(full, "$A stop 4 ba").mentions[0].numerals] == [
        (4, "stop_loss")
    ]
    assert tag(full, "$A soars") != tag(None, "$A soars")


def test_full_size_parts_take_empty_and_overlong_texts(full):
    assert tag(full, "").mentions == []
    assert [m.symbol for m in tag(full, "$A " + "ba " * 2 * WINDOW + "$B stop 4").mentions] == ["A", "B"]


def test_evaluation_scores_the_test_fifth(full, capsys):
    evaluate_tagger([str(full.parent / "mine.csv")], full)
    printed = capsys.readouterr().out
    assert re.search(r"mine.csv, accuracy per stock +1.000", printed)
    assert re.search(r"mine.csv, category accuracy +1.000", printed)


def test_distillation_learns_and_a_rerun_asks_no_teacher(full, work, monkeypatch):
    def distil(epochs):
        train_tagger(
            [str(work / "mine.csv")],
            work / "fast",
            full,
            tweets=[work / "tweets.jsonl"],
            answers=work / "answers",
            encoder=str(work / "tiny"),
            epochs=epochs,
            scale=0.002,
        )

    distil(epochs=3)
    assert not open_model(work / "fast").parts & {"sentiment", "numerals"}
    assert [tag(work / "fast", f"$B {word} ba").sentiment for word in MOODS] == list(MOODS.values())
    for teacher in ("SentimentTeacher", "NumeralTeacher", "SentenceEncoder"):
        monkeypatch.setattr(teacher_answers, teacher, None)
    distil(epochs=1)


def test_adapting_learns_new_labels_keeps_the_old_skills_and_refits_the_groups(work, tmp_path):
    rows = "".join(f"$A is zorbling {word},negative\n$A is quaxing {word},positive\n" for word in FILLERS)
    (tmp_path / "slang.csv").write_text("text,label\n" + rows)
    data, out = [str(tmp_path / "slang.csv")], tmp_path / "adapted"
    train_tagger(data, out, adapt=True, encoder=str(work / "tiny"), scale=0.005)
    said = [tag(out, f"$B is {word}").sentiment for word in ("zorbling", "quaxing", "tanking", "soaring")]
    assert said == ["negative", "positive"] * 2
    numerals = tag(out, "$ACME to 48, stop 39.5").mentions[0].numerals
    assert [one.category for one in numerals] == ["forecast", "stop_loss"]
    groups = [(open_model(one).part("opinions") / "vae.safetensors").read_bytes() for one in (out, None)]
    assert groups[0] != groups[1]


def test_a_stop_before_the_groups_are_fitted_writes_no_tagger(work, tmp_path, monkeypatch):
    monkeypatch.setattr(opinions, "BasisVae", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_tagger([str(work / "mine.csv")], tmp_path, adapt=True, epochs=1, scale=0)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("adapt", [False, True])
def test_the_old_tagger_is_loaded_once_and_only_to_adapt_it(work, tmp_path, monkeypatch, adapt):
    loaded, load = [], Tagger.__init__
    monkeypatch.setattr(Tagger, "__init__", lambda self, folder: loaded.append(folder) or load(self, folder))
    monkeypatch.setattr(opinions, "_STEPS", 1)
    train_tagger(
        [str(work / "mine.csv")], tmp_path, adapt=adapt, encoder=str(work / "tiny"), epochs=1, scale=0
    )
    assert loaded.count(open_model().part("tagger")) == adapt


def test_a_handful_of_labels_is_too_few(tmp_path):
    (tmp_path / "few.csv").write_text("text,label\nup,positive\ndown,negative\n")
    with pytest.raises(InputError, match="needs 30 texts"):
        train_sentiment([str(tmp_path / "few.csv")], tmp_path / "full")


def test_teachers_are_not_overwritten_by_their_student(full):
    with pytest.raises(InputError, match="would be lost"):
        train_tagger([], full, full)


def test_a_missing_pretrained_model_is_one_clear_error(work):
    with pytest.raises(ModelError, match="is not a BERT or RoBERTa model"):
        SentimentTeacher(work)


def test_markers_stand_before_the_pairs_numeral_and_cashtag(work):
    post = with_cashtags("$A 4 $B 9")
    spelled = {}
    for normalise in (False, True):
        teacher = NumeralTeacher(work / "tiny", Settings(normalise))
        (one,) = teacher.encode(post, [("B", 0)])
        spelled[normalise] = " ".join(teacher.tokenizer.convert_ids_to_tokens(one.ids[1:-1]))
    assert spelled == {False: "$ a xxnum 4 xxtag $ b 9", True: "ticker xxnum number xxtag ticker number"}
