import random

import numpy as np
import pytest

from tickertide.models.slot import masking
from tickertide.models.slot.masking import (
    CONTEXT,
    LINK,
    MASK,
    OTHER_HANDLE,
    OTHER_STOCK,
    SlotTokenizer,
    masked_passes,
)
from tickertide.models.spans import Span
from tickertide.training.slot.embedder import learn_vocabulary

WORDS = ["up", "down", "earnings", "beat", "12.5", "über"]


def post(*words):
    """Words in capitals name a stock."""
    text, spans = "", []
    for word in words:
        if word.isupper():
            spans.append(Span(len(text), len(text) + len(word) + 1, word))
        text += f"${word} " if word.isupper() else f"{word} "
    return text, spans


@pytest.fixture(scope="module")
def tokenizer():
    text, spans = post(*WORDS, "ACME", "GLBX", "@desk")
    return SlotTokenizer(*learn_vocabulary([text] * 5, [spans] * 5))


def tokens_of(tokenizer, text, spans=()):
    return tokenizer.encode([text], [spans], [["ACME"]]).tokens.tolist()


def read_by_each_mention(passes):
    read = {}
    for mention, place in zip(passes.mentions, np.flatnonzero(passes.side), strict=True):
        start = passes.offsets[np.searchsorted(passes.offsets, place, "right") - 1]
        read[mention] = [*passes.tokens[start:place][~passes.side[start:place]], passes.tokens[place]]
    return [read[mention] for mention in range(len(read))]


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("backward", [False, True])
def test_each_mention_reads_its_own_masked_context(tokenizer, backward, share):
    chance = random.Random(0)
    posts = [
        post(
            *chance.choices(
                [*WORDS, "ACME", "GLBX"], [9] * len(WORDS) + [1, 4], k=chance.choice([0, 1, 9, 150])
            )
        )
        for _ in range(200)
    ]
    targets = [chance.choices(["ACME", "GLBX", "NONE"], k=chance.randrange(4)) for _ in posts]
    expected = []
    for (text, spans), symbols in zip(posts, targets, strict=True):
        for symbol in symbols:
            (own,) = tokens_of(tokenizer, *post(symbol))
            masked = [MASK if token == own else token for token in tokens_of(tokenizer, text, spans)]
            masked = masked if MASK in masked else [MASK, *masked]
            place = masked.index(MASK)
            expected.append((masked[place:][::-1] if backward else masked[: place + 1])[-CONTEXT - 1 :])
    batch = tokenizer.encode(*zip(*posts, strict=True), targets)
    assert read_by_each_mention(masked_passes(batch, backward, share)) == expected


def test_a_tweets_mentions_share_one_pass(tokenizer):
    text, spans = post("up", "ACME", "GLBX", "NEW", "down")
    batch = tokenizer.encode([text], [spans], [["ACME", "GLBX", "NEW"]])
    assert [len(masked_passes(batch, backward).offsets) - 1 for backward in (False, True)] == [1, 1]


def test_links_handles_and_stocks_are_one_token_each(tokenizer):
    link, stranger, desk, new, acme = tokens_of(
        tokenizer, *post("https://example.com/a/b?c=1", "@someone_else", "@Desk:", "NEW", "ACME")
    )
    assert (link, stranger, new) == (LINK, OTHER_HANDLE, OTHER_STOCK)
    assert masking.RESERVED <= min(desk, acme) < max(desk, acme)


def test_a_companys_name_is_the_same_token_as_its_cashtag(tokenizer):
    assert tokens_of(tokenizer, "Acme Corp up", [Span(0, 9, "ACME")]) == tokens_of(
        tokenizer, *post("ACME", "up")
    )


@pytest.mark.parametrize("filler", ["up ", "x", "\ud800", "\x00", "@", "💥 "])
def test_a_huge_or_odd_text_gives_valid_tokens(tokenizer, filler):
    gap = filler * 30_000
    spans = [Span(len(gap), len(gap) + 5, "ACME")]
    tokens = tokens_of(tokenizer, f"{gap}$ACME{gap}", spans)
    assert 0 <= min(tokens) <= max(tokens) < tokenizer.size
