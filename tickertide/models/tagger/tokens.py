"""The one-pass tagger's tokens: word pieces, one token for any stock, and numerals' shapes."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
import sentencepiece

from tickertide.models.tagger.passages import Figure, Passage, clean, cut
from tickertide.models.words import Substitutions, Words

WORD, JOINER, STOCK, FIGURE = range(4)  # the kinds of token

_FRACTIONS = ("0.x", "1.x", "10.x", "100.x", "1000.x")
_SHAPES = (
    *map(str, range(13)),
    *("13-31", "32-99", "20", "50", "100", "200", "500", "hundreds", "year", "thousands", "huge", "0x"),
    *_FRACTIONS,
)
_SPECIALS = ("stock", "empty", "glued", "minus", "above", "below", *_SHAPES)
_JOINERS = (",", "and", "&", "/")
_NEW_LINE = " ¶ "
_STRETCH = 512  # characters
_MOST_GROWTH = 3  # of a word when it is normalised: "…" becomes "...", but U+FDFA becomes 18 characters

_UNIT = re.compile(r"[^\W_]+(?:'[a-z]{1,2}\b)?|\.\.|[^\w\s#\"“”]")
_NEEDS_NO_CLEANING = re.compile(r"(?!.*(?:URL|www))[A-Za-z0-9!-%'-.:-?]*")
_STRETCHED = re.compile(r"(\w)\1{2,}|(\.)\2{2,}|([^\w.])\3+")


class TaggerTokens(NamedTuple):
    """Post b is `ids[offsets[b]:offsets[b + 1]]`, and none is empty."""

    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64 [posts + 1]
    owners: np.ndarray  # int32, for each stock token the index of its mention within its post


def units(word: str) -> list[str]:
    """What the vocabulary is made of: lower-case words, and each other sign by itself.

    >>> units("#Sooooo good!!!🚀🚀")
    ['soo', 'good', '!', '🚀']
    """
    plain = word if _NEEDS_NO_CLEANING.fullmatch(word) else _normalised(clean(word))
    plain = plain[: _MOST_GROWTH * (len(word) + 1)].lower().replace("\u2019", "'").replace("@user", "@@ user")
    return _UNIT.findall(_STRETCHED.sub(lambda m: m[3] or (m[1] or m[2]) * 2, plain))


def _normalised(word: str) -> str:
    """In stretches, because sorting a run of combining marks takes quadratic time."""
    return "".join(
        unicodedata.normalize("NFKC", word[at : at + _STRETCH]) for at in range(0, len(word), _STRETCH)
    )


def learn_pieces(posts: Iterable[Passage], size: int) -> bytes:
    """A SentencePiece model with up to `size` pieces."""
    lines = (
        " ".join(units(part.replace("\n", _NEW_LINE)))
        for post in posts
        for part in cut(post)
        if isinstance(part, str)
    )
    model = BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=filter(None, lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=0.99995,
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


class TaggerTokenizer:
    def __init__(self, pieces: bytes) -> None:
        self.model = pieces
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=pieces)
        self._words = Words(self._spell, link=None, line_feed=self._pieces.encode(_NEW_LINE)[-1])
        self._specials = {name: token for token, name in enumerate(_SPECIALS, len(self._pieces))}
        self.kinds = np.full(len(self._pieces) + len(_SPECIALS), WORD, np.int8)
        self.kinds[[ids[0] for ids in self._pieces.encode(list(_JOINERS)) if len(ids) == 1]] = JOINER
        self.kinds[self._specials["stock"]] = STOCK
        self.kinds[-len(_SHAPES) :] = FIGURE

    def spellings(self) -> list[str]:
        """Each token as text, for a pretrained model to give its first vector."""
        pieces = [self._pieces.id_to_piece(index).lstrip("▁") for index in range(len(self._pieces))]
        return pieces + [name.replace("x", "5") for name in _SPECIALS]

    def __call__(self, posts: Sequence[Passage]) -> TaggerTokens:
        """A stock that the text does not spell comes first, as in `cut`."""
        marks: list[int] = []  # five each: the post, start, end, token, and a stock's owner or -1
        stock = self._specials["stock"]
        for index, (text, spans, figures) in enumerate(posts):
            mentions: dict[str, int] = {}
            for start, end, symbol in spans:
                marks += (index, start, end, stock, mentions.setdefault(symbol, len(mentions)))
            if figures:
                for figure, name in _figure_tokens(text, figures):
                    marks += (index, figure.digits_start, figure.digits_end, self._specials[name], -1)
        table = np.array(marks, np.int64).reshape(-1, 5).T
        *columns, owners = np.ascontiguousarray(table[:, np.lexsort(table[2::-1])])
        ids, offsets, _ = self._words([post.text for post in posts], Substitutions(*columns))
        if (empty := offsets[1:] == offsets[:-1]).any():
            ids = np.insert(ids, offsets[1:][empty], self._specials["empty"])
            offsets[1:] += empty.cumsum()
        return TaggerTokens(ids, offsets, owners[owners >= 0].astype(np.int32))

    def _spell(self, words: list[str]) -> list[list[int]]:
        return self._pieces.encode([" ".join(units(word)) for word in words], num_threads=1)


def _figure_tokens(text: str, figures: Sequence[Figure]) -> Iterator[tuple[Figure, str]]:
    """Shapes hide the digits, so a token says which way "to 13.1 from 8.7" goes."""
    previous = None
    for figure in figures:
        shape = _shape(text[figure.digits_start : figure.digits_end])
        if text[figure.start - 1 : figure.start].isalpha():
            yield figure, "glued"
        elif figure.value < 0:
            yield figure, "minus"
        if shape != "year":
            if previous is not None and previous != figure.value:
                yield figure, "above" if figure.value > previous else "below"
            previous = figure.value
        yield figure, shape


def _shape(digits: str) -> str:
    size = float(digits.replace(",", ""))
    if "." in digits:
        return _FRACTIONS[bisect_right((1, 10, 100, 1000), size)]
    if digits in _SHAPES:
        return digits
    if digits[0] == "0":
        return "0x"
    if size < 1000:
        return "13-31" if size < 32 else "32-99" if size < 100 else "hundreds"
    return "year" if len(digits) == 4 and 1980 <= size <= 2045 else "thousands" if size < 10_000 else "huge"
