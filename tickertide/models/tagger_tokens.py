"""The one-pass tagger's tokens: word pieces, one token for any stock, and numerals' shapes."""

import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
import sentencepiece

from tickertide.models.posts import Figure, Post, clean, cut

WORD, JOINER, STOCK, FIGURE = range(4)  # the kinds of token

_SHAPES = (
    *map(str, range(13)),
    *("13-31", "32-99", "20", "50", "100", "200", "500", "hundreds", "year", "thousands", "huge", "0x"),
    *("0.x", "1.x", "10.x", "100.x", "1000.x"),
)
# Each name holds a space, so no word of a text can be taken for one.
_SPECIALS = (
    "< stock>",
    "< empty>",
    "< glued>",
    "< minus>",
    "< above>",
    "< below>",
    *(f"< {shape}>" for shape in _SHAPES),
)
_JOINERS = (",", "and", "&", "/")
_NEW_LINE = " ¶ "

_UNIT = re.compile(r"[^\W_]+(?:'[a-z]{1,2}\b)?|\.\.|[^\w\s#\"“”]")
_STRETCHED = re.compile(r"(\w)\1{2,}|(\.)\2{2,}|([^\w.])\3+")
_CACHED_WORDS = 200_000
_LONGEST_CACHED = 40  # characters


class Tokens(NamedTuple):
    """Post b is `ids[offsets[b]:offsets[b + 1]]`, and none is empty."""

    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64 [posts + 1]
    owners: np.ndarray  # int32, for each stock token the index of its mention within its post


def units(word: str) -> list[str]:
    """What the vocabulary is made of: lower-case words, and each other sign by itself.

    >>> units("#Sooooo good!!!🚀🚀")
    ['soo', 'good', '!', '🚀']
    """
    plain = (
        unicodedata.normalize("NFKC", clean(word)).lower().replace("\u2019", "'").replace("@user", "@@ user")
    )
    return _UNIT.findall(_STRETCHED.sub(lambda m: m[3] or (m[1] or m[2]) * 2, plain))


def learn_pieces(posts: Iterable[Post], size: int) -> bytes:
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


class _WordCache(dict[str, bytes]):
    """A word's token ids as int32 bytes, so that one `join` makes a whole batch's array."""

    def __init__(self, pieces: sentencepiece.SentencePieceProcessor) -> None:
        self._pieces = pieces
        self._specials = {name: _packed([len(pieces) + at]) for at, name in enumerate(_SPECIALS)}
        self.update(self._specials)

    def __missing__(self, word: str) -> bytes:
        if word.startswith(("http://", "https://")):
            return b""
        if word in self._specials:
            return self._specials[word]
        plain = word.isascii() and word.isalpha() and word != "URL" and not _STRETCHED.search(word)
        ids = _packed(self._pieces.encode(word.lower() if plain else " ".join(units(word))))
        if len(self) >= _CACHED_WORDS:
            self.clear()
        if len(word) <= _LONGEST_CACHED:
            self[word] = ids
        return ids


class Tokenizer:
    def __init__(self, pieces: bytes) -> None:
        self.model = pieces
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=pieces)
        self._words = _WordCache(self._pieces)
        first_special = len(self._pieces)
        self.kinds = np.full(first_special + len(_SPECIALS), WORD, np.int8)
        self.kinds[[ids[0] for ids in self._pieces.encode(list(_JOINERS)) if len(ids) == 1]] = JOINER
        self.kinds[first_special + _SPECIALS.index("< stock>")] = STOCK
        self.kinds[-len(_SHAPES) :] = FIGURE

    def spellings(self) -> list[str]:
        """Each token as text, for a pretrained model to give its first vector."""
        pieces = [self._pieces.id_to_piece(index).lstrip("▁") for index in range(len(self._pieces))]
        return pieces + [name[2:-1].replace("x", "5") for name in _SPECIALS]

    def __call__(self, posts: Sequence[Post]) -> Tokens:
        lookup = self._words.__getitem__
        encoded, owners = [], []
        for post in posts:
            words: list[str] = []
            mentions = {symbol: index for index, symbol in enumerate(post.symbols)}
            previous = None
            for part in cut(post):
                if isinstance(part, str):
                    words += part.replace("\n", _NEW_LINE).split()
                elif isinstance(part, Figure):
                    previous = _spell(words, post.text, part, previous)
                else:
                    words.append("< stock>")
                    owners.append(mentions[part.symbol])
            encoded.append(b"".join(map(lookup, words)) or lookup("< empty>"))
        offsets = np.zeros(len(posts) + 1, np.int64)
        np.cumsum([len(ids) // 4 for ids in encoded], out=offsets[1:])
        ids = np.frombuffer(bytearray().join(encoded), np.int32)
        return Tokens(ids, offsets, np.array(owners, np.int32))


def _spell(words: list[str], text: str, figure: Figure, previous: float | None) -> float | None:
    """Add a numeral's tokens, and return the amount that the next numeral is compared with.

    Shapes hide the digits, so a token says which way "to 13.1 from 8.7" goes.
    """
    digits = text[figure.digits_start : figure.digits_end]
    shape = _shape(digits)
    if text[figure.start - 1 : figure.start].isalpha():
        words.append("< glued>")
    elif figure.value < 0:
        words.append("< minus>")
    if shape == "year":
        words.append("< year>")
        return previous
    if previous is not None and previous != figure.value:
        words.append("< above>" if figure.value > previous else "< below>")
    words.append(f"< {shape}>")
    return figure.value


def _shape(digits: str) -> str:
    size = float(digits.replace(",", ""))
    if "." in digits:
        return (
            "0.x"
            if size < 1
            else "1.x"
            if size < 10
            else "10.x"
            if size < 100
            else "100.x"
            if size < 1000
            else "1000.x"
        )
    if digits in _SHAPES:
        return digits
    if digits[0] == "0":
        return "0x"
    if size < 1000:
        return "13-31" if size < 32 else "32-99" if size < 100 else "hundreds"
    return "year" if len(digits) == 4 and 1980 <= size <= 2045 else "thousands" if size < 10_000 else "huge"


def _packed(ids: list[int]) -> bytes:
    return array("i", ids).tobytes()
