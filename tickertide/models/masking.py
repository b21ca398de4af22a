"""Turns texts into what SLOT's BiLSTM reads: tokens, with the target stock masked.

A mention's embedding is the two directions' states at the first place where its stock is named. Each
direction reads at most CONTEXT tokens on its way there, and sees MASK wherever that stock is named.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from sentencepiece import SentencePieceProcessor

from tickertide.models.spans import Span

MASK, LINK, OTHER_STOCK, OTHER_HANDLE = range(4)
RESERVED = 4
CONTEXT = 64

_REACH = 512  # characters that are read on each side of a span
_WORD_CHARACTERS = 32
_CACHED_WORDS = 200_000
_HANDLE = re.compile(r"\W?(@\d*[a-z_]\w*)")  # "@48" is a price

# These stand in a list of words for a span and for a text's end. No real word holds a space.
_SPAN_WORD, _END_WORD = " span", " end"
_SPAN, _END = -1, -2


class Tokens(NamedTuple):
    """A batch of texts. `stocks` and `targets` number the batch's symbols in the same way."""

    tokens: np.ndarray  # [T]
    stocks: np.ndarray  # [T]: the symbol that a token names, or -1
    ends: np.ndarray  # [texts]: where each text stops; the next starts one token later
    targets: np.ndarray  # [mentions]
    target_counts: np.ndarray  # [texts]


class Passes(NamedTuple):
    """One direction's sequences in reading order. Each mention ends in a MASK that is a side step."""

    tokens: np.ndarray  # [T]
    offsets: np.ndarray  # [sequences + 1]
    side: np.ndarray  # [T] bool
    mentions: np.ndarray  # [mentions]: whose side step each is


def words_around(text: str, spans: Sequence[Span], words: list[str]) -> None:
    """Append the text's words, with one stand-in for each span that is not empty."""
    at = 0
    for start, end, _ in spans:
        if start < end:
            words += (text[at:start] if start - at <= 2 * _REACH else _ends_of(text, at, start)).split()
            words.append(_SPAN_WORD)
            at = end
    words += text[at : at + _REACH].split()


def _ends_of(text: str, start: int, end: int) -> str:
    return f"{text[start : start + _REACH]} {text[end - _REACH : end]}"


def plain_words(text: str, spans: Sequence[Span]) -> Iterator[str]:
    """What a vocabulary is learned from: the handles, and the words that SentencePiece will be given."""
    words: list[str] = []
    words_around(text, spans, words)
    return (_plain(word) for word in words if word != _SPAN_WORD and not _is_link(word))


def is_handle(plain: str) -> bool:
    return plain.startswith("@") and _HANDLE.match(plain) is not None


def _is_link(word: str) -> bool:
    return "://" in word or word.startswith("www.")


def _plain(word: str) -> str:
    word = word[:_WORD_CHARACTERS].lower()
    handle = "@" in word and _HANDLE.match(word)
    return handle[1] if handle else word


class _WordTokens(dict[str, bytes]):
    """A word's tokens as int32 bytes, so that a batch is one join. Forgets everything when full."""

    def __init__(self, pieces: SentencePieceProcessor, whole: dict[str, int]) -> None:
        self._pieces, self._whole, self._first_piece = pieces, whole, RESERVED + len(whole)
        self._link = array("i", [LINK]).tobytes()

    def __missing__(self, word: str) -> bytes:
        if _is_link(word):
            return self._link
        if len(word) > _WORD_CHARACTERS:
            return self[word[:_WORD_CHARACTERS]]
        plain = _plain(word)
        if word in (_SPAN_WORD, _END_WORD):
            tokens = [_SPAN if word == _SPAN_WORD else _END]
        elif is_handle(plain):
            tokens = [self._whole.get(plain, OTHER_HANDLE)]
        else:
            tokens = [
                self._first_piece + piece for piece in self._pieces.encode(plain.encode(errors="replace"))
            ]
        if len(self) >= _CACHED_WORDS:
            self.clear()
        self[word] = packed = array("i", tokens).tobytes()
        return packed


class Tokenizer:
    """SentencePiece for words; one token for a link, a handle or a stock, however the stock is written.

    `whole` lists the symbols and `@handles` that have a token of their own.
    """

    def __init__(self, pieces: bytes, whole: Sequence[str]) -> None:
        processor = SentencePieceProcessor(model_proto=pieces)
        self._whole = {name: token for token, name in enumerate(whole, RESERVED)}
        self._words = _WordTokens(processor, self._whole)
        self.size: int = RESERVED + len(whole) + processor.get_piece_size()

    def encode(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]], targets: Sequence[Sequence[str]]
    ) -> Tokens:
        """Texts with no target are left out."""
        words: list[str] = []
        named: list[Span] = []
        wanted: list[str] = []
        counts = []
        for text, its_spans, its_targets in zip(texts, spans, targets, strict=True):
            if its_targets:
                words_around(text, its_spans, words)
                words.append(_END_WORD)
                named += its_spans
                wanted += its_targets
                counts.append(len(its_targets))
        tokens = np.frombuffer(bytearray(b"".join(map(self._words.__getitem__, words))), np.int32)
        symbols = [symbol for start, end, symbol in named if start < end]
        numbers = {symbol: number for number, symbol in enumerate({*symbols, *wanted})}
        (places,) = (tokens == _SPAN).nonzero()
        stocks = np.full(len(tokens), -1, np.int32)
        stocks[places] = found = np.array([numbers[symbol] for symbol in symbols], np.int32)
        tokens[places] = np.array([self._whole.get(symbol, OTHER_STOCK) for symbol in numbers])[found]
        return Tokens(
            tokens,
            stocks,
            (tokens == _END).nonzero()[0],
            np.array([numbers[symbol] for symbol in wanted], np.int32),
            np.array(counts, np.int32),
        )


def masked_passes(batch: Tokens, backward: bool, share: bool = True) -> Passes:
    """With `share`, a text's mentions ride on one unmasked pass where that gives the same states.
    Without it, sequence m is mention m's."""
    room = len(batch.tokens) + len(batch.targets) * (CONTEXT + 1)
    tokens, side = np.empty(room, np.int32), np.zeros(room, np.bool_)
    offsets, mentions = np.zeros(len(batch.targets) + 1, np.int64), np.empty(len(batch.targets), np.int64)
    riders = np.full(CONTEXT + 1, -1, np.int64)
    sequences = _write_passes(*batch, backward, share, tokens, offsets, side, mentions, riders)
    return Passes(
        tokens[: offsets[sequences]], offsets[: sequences + 1], side[: offsets[sequences]], mentions
    )


@njit(cache=True, nogil=True)
def _write_passes(
    tokens: np.ndarray,
    stocks: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
    target_counts: np.ndarray,
    backward: bool,
    share: bool,
    out: np.ndarray,
    offsets: np.ndarray,
    side: np.ndarray,
    mentions: np.ndarray,
    riders: np.ndarray,
) -> int:
    """`riders[n]` is the mention that leaves the shared pass after n tokens. Returns the sequences' count."""
    step = -1 if backward else 1
    written = sequences = masks = start = first_mention = 0
    for text in range(len(ends)):
        end = ends[text]
        origin = end - 1 if backward else start
        longest = -1
        for mention in range(first_mention, first_mention + target_counts[text]):
            place, occurrences = start - 1, 0  # a stock that is not spelled stands before the text
            for at in range(end - 1, start - 1, -1):
                if stocks[at] == targets[mention]:
                    place, occurrences = at, occurrences + 1
            lead = max(0, (place - origin) * step)
            if share and lead <= CONTEXT and riders[lead] < 0 and not (backward and occurrences > 1):
                riders[lead] = mention
                longest = max(longest, lead)
                continue
            for distance in range(min(lead, CONTEXT), 0, -1):
                at = place - distance * step
                out[written] = MASK if stocks[at] == targets[mention] else tokens[at]
                written += 1
            out[written], side[written], mentions[masks] = MASK, True, mention
            written, masks, sequences = written + 1, masks + 1, sequences + 1
            offsets[sequences] = written
        for lead in range(longest + 1):
            if riders[lead] >= 0:
                out[written], side[written], mentions[masks] = MASK, True, riders[lead]
                written, masks, riders[lead] = written + 1, masks + 1, -1
            if lead < longest:
                out[written] = tokens[origin + lead * step]
                written += 1
            else:
                sequences += 1
                offsets[sequences] = written
        start, first_mention = end + 1, first_mention + target_counts[text]
    return sequences
