"""Turns texts into what SLOT's BiLSTM reads: tokens, with the target stock masked.

A mention's embedding is the two directions' states at the first place where its stock is named. Each
direction reads at most CONTEXT tokens on its way there, and sees MASK wherever that stock is named.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sentencepiece import SentencePieceProcessor

from tickertide.kernels.cache import njit
from tickertide.models.spans import Span
from tickertide.models.words import Substitutions, Words

MASK, LINK, OTHER_STOCK, OTHER_HANDLE = range(4)
RESERVED = 4
CONTEXT = 64

_WORD_CHARACTERS = 32
_HANDLE = re.compile(r"\W?(@\d*[a-z_]\w*)")  # "@48" is a price


class SlotTokens(NamedTuple):
    """A batch of texts. `stocks` and `targets` number the batch's symbols in the same way."""

    tokens: np.ndarray  # [T]
    stocks: np.ndarray  # [T]: the symbol that a token names, or -1
    ends: np.ndarray  # [texts]: where each text stops
    targets: np.ndarray  # [mentions]
    target_counts: np.ndarray  # [texts]


class Passes(NamedTuple):
    """One direction's sequences in reading order. Each mention ends in a MASK that is a side step."""

    tokens: np.ndarray  # [T]
    offsets: np.ndarray  # [sequences + 1]
    side: np.ndarray  # [T] bool
    mentions: np.ndarray  # [mentions]: whose side step each is


def plain_words(text: str, spans: Sequence[Span]) -> Iterator[str]:
    """What a vocabulary is learned from: the handles, and the words that SentencePiece will be given."""
    edges = [0, *(edge for start, end, _ in spans if start < end for edge in (start, end)), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield from (_plain(word) for word in text[start:end].split() if not _is_link(word))


def is_handle(plain: str) -> bool:
    return plain.startswith("@") and _HANDLE.match(plain) is not None


def _is_link(word: str) -> bool:
    return "://" in word or word.startswith("www.")


def _plain(word: str) -> str:
    word = word[:_WORD_CHARACTERS].lower()
    handle = "@" in word and _HANDLE.match(word)
    return handle[1] if handle else word


class SlotTokenizer:
    """SentencePiece for words; one token for a link, a handle or a stock, however the stock is written.

    `whole` lists the symbols and `@handles` that have a token of their own.
    """

    def __init__(self, pieces: bytes, whole: Sequence[str]) -> None:
        self._pieces = SentencePieceProcessor(model_proto=pieces)
        self._whole = {name: token for token, name in enumerate(whole, RESERVED)}
        self._words = Words(self._spell, link=LINK, line_feed=None)
        self.size: int = RESERVED + len(whole) + self._pieces.get_piece_size()

    def encode(
        self, texts: Sequence[str], spans: Sequence[Sequence[Span]], targets: Sequence[Sequence[str]]
    ) -> SlotTokens:
        """Texts with no target are left out."""
        kept = [index for index, its_targets in enumerate(targets) if its_targets]
        numbers: dict[str, int] = {}
        wanted = [numbers.setdefault(symbol, len(numbers)) for index in kept for symbol in targets[index]]
        marks: list[int] = []  # four each: the text, start, end and symbol
        for text, index in enumerate(kept):
            for start, end, symbol in spans[index]:
                if start < end:
                    marks += (text, start, end, numbers.setdefault(symbol, len(numbers)))
        owners, starts, ends, named = np.ascontiguousarray(np.array(marks, np.int64).reshape(-1, 4).T)
        own_tokens = np.array([self._whole.get(symbol, OTHER_STOCK) for symbol in numbers], np.int64)
        tokens, offsets, places = self._words(
            [texts[index] for index in kept], Substitutions(owners, starts, ends, own_tokens[named])
        )
        stocks = np.full(len(tokens), -1, np.int32)
        stocks[places] = named
        counts = np.array([len(targets[index]) for index in kept], np.int32)
        return SlotTokens(tokens, stocks, offsets[1:], np.array(wanted, np.int32), counts)

    def _spell(self, words: list[str]) -> list[list[int]]:
        plain, first_piece = list(map(_plain, words)), RESERVED + len(self._whole)
        pieces = self._pieces.encode([one.encode(errors="replace") for one in plain], num_threads=1)
        return [
            [LINK]
            if _is_link(word)
            else [self._whole.get(one, OTHER_HANDLE)]
            if is_handle(one)
            else [first_piece + piece for piece in its_pieces]
            for word, one, its_pieces in zip(words, plain, pieces, strict=True)
        ]


def masked_passes(batch: SlotTokens, backward: bool, share: bool = True) -> Passes:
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
        start, first_mention = end, first_mention + target_counts[text]
    return sequences
