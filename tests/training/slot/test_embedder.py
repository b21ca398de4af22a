"""Training the embedder, and the trained files as `Embedder` reads them."""

import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tickertide.errors import InputError, ModelError
from tickertide.models.slot.embedder import NAMES, PIECES, WEIGHTS, Embedder
from tickertide.models.slot.masking import MASK
from tickertide.models.spans import Span
from tickertide.training.slot.embedder import train_embedder

TOPICS = {
    "ACME": "rockets anvils",
    "GLBX": "oil pipelines",
    "INIT": "software printers",
    "WONK": "sweets cocoa",
}
FILLER = ["today", "looks", "strong", "weak", "up", "down", "watching", "@desk", "https://example.com/x"]


def invent(count, seed=0, telling=True):
    """Each tweet names its stock twice. Only a telling one has a word that gives the stock away."""
    chance = random.Random(seed)
    texts, spans = [], []
    for _ in range(count):
        symbol = chance.choice(list(TOPICS))
        words = [*chance.choices(FILLER, k=5), f"${symbol}", f"${symbol}"]
        words += chance.choices(TOPICS[symbol].split(), k=telling)
        chance.shuffle(words)
        texts.append(text := " ".join(words))
        spans.append([Span(at, at + 5, symbol) for at in (text.index("$"), text.rindex("$"))])
    return texts, spans


def train(texts, spans, folder, symbols=tuple(TOPICS), progress=lambda *_: None):
    stocks = {symbol: symbol for symbol in symbols}
    return train_embedder(texts, spans, stocks, folder, seed=1, device="cpu", progress=progress)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slot")
    train(*invent(600), folder)
    return folder


@pytest.fixture(scope="module")
def embedder(folder):
    return Embedder(folder)


def test_it_names_the_masked_stock_in_new_tweets(embedder):
    texts, spans = invent(200, seed=1)
    answers = [found[0].symbol for found in spans]
    guesses = (embedder.embed(texts, spans, [[answer] for answer in answers]) @ embedder.stocks.T).argmax(1)
    assert embedder.stocks.shape == (4, 128)
    assert np.mean(np.array(embedder.symbols)[guesses] == answers) > 0.95


def test_the_answer_never_leaks_through_the_mask(tmp_path):
    assert train(*invent(600, telling=False), tmp_path)["top1"] < 0.6


def test_embedding_is_pytorchs_bilstm_at_the_first_mask(folder, embedder):
    text = "oil $GLBX looks $ACME strong $GLBX today"
    spans = [Span(4, 9, "GLBX"), Span(16, 21, "ACME"), Span(29, 34, "GLBX")]
    targets = ["ACME", "GLBX"]
    weights = load_file(folder / WEIGHTS)
    vectors = weights["tokens.weight"].float()
    lstm = torch.nn.LSTM(vectors.shape[1], 64, bidirectional=True).requires_grad_(False)
    for name, parameter in lstm.named_parameters():
        parameter.copy_(weights[f"directions.{int('reverse' in name)}.{name.removesuffix('_reverse')}"])
    batch = embedder._tokenizer.encode([text], [spans], [targets])
    for embedding, target in zip(embedder.embed([text], [spans], [targets]), batch.targets, strict=True):
        masked = np.where(batch.stocks == target, MASK, batch.tokens).tolist()
        np.testing.assert_allclose(embedding, lstm(vectors[masked])[0][masked.index(MASK)], atol=1e-5)


def test_an_embedding_does_not_depend_on_its_batch(embedder):
    texts, spans = invent(60, seed=2)
    targets = [[found[0].symbol, "UNSEEN"][: number % 3] for number, found in enumerate(spans)]
    alone = [embedder.embed([t], [s], [wanted]) for t, s, wanted in zip(texts, spans, targets, strict=True)]
    np.testing.assert_array_equal(embedder.embed(texts, spans, targets), np.concatenate(alone))


def test_an_unseen_stock_and_a_companys_name_are_masked_alike(embedder):
    rows = embedder.embed(
        ["$ACME rockets", "$ZZ rockets", "Acme Corp rockets", "rockets"],
        [[Span(0, 5, "ACME")], [Span(0, 3, "ZZ")], [Span(0, 9, "ACME")], [Span(0, 0, "ACME")]],
        [["ACME"], ["ZZ"], ["ACME"], ["ACME"]],
    )
    assert (rows == rows[0]).all()


def test_no_texts_give_no_embeddings(embedder):
    assert embedder.embed([], [], []).shape == (0, 128)


def test_a_seed_fixes_the_files_and_training_is_quiet(folder, tmp_path, capfd):
    reports = []
    train(*invent(600), tmp_path, progress=lambda *report: reports.append(report))
    for name in (WEIGHTS, PIECES, NAMES):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()
    assert capfd.readouterr() == ("", "")
    assert reports[-1][1] == reports[-1][2]


def test_embedding_on_the_cpu_needs_no_torch(folder):
    script = (
        "import pathlib, sys; from tickertide.models.slot.embedder import Embedder;"
        "Embedder(pathlib.Path(sys.argv[1])).embed(['up'], [[]], [['ACME']]); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "False\n"


@pytest.mark.parametrize("name", [WEIGHTS, PIECES, NAMES])
def test_a_damaged_file_is_a_model_error(folder, tmp_path, name):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(b"damaged")
    with pytest.raises(ModelError, match="embedder"):
        Embedder(tmp_path)


def test_too_little_data_says_what_is_missing(tmp_path):
    with pytest.raises(InputError, match="only 50 of 50 distinct tweets"):
        train(*invent(50), tmp_path)
    with pytest.raises(InputError, match="only 0 of 300"):
        train(*invent(300), tmp_path, symbols=["ELSE"])
    with pytest.raises(InputError, match="name only ACME"):
        train(*invent(1000), tmp_path, symbols=["ACME", "ELSE"])
    with pytest.raises(InputError, match="needs some words"):
        train(["$ACME $GLBX"] * 300, [[Span(0, 5, "ACME"), Span(6, 11, "GLBX")]] * 300, tmp_path)
