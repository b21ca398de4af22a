"""What the annotators hand to the market: a columnar batch with a row for every input offset."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tickertide.errors import RecordError
from tickertide.models.tagger.tagger import VECTOR_SIZE
from tickertide.operators.decoding import Quote
from tickertide.records import Reject, Source, reject

KEYS = 11  # that a text shares with its repeats
LEVELS = ("target", "stop", "lower", "upper")  # the last two: the lowest and highest support or resistance


class RowKind(IntEnum):
    POST = 0
    BAR = 1
    MARK = 2
    REJECT = 3


NEWS_ID_MASK = 0x9E3779B97F4A7C15

# `source` indexes records.SOURCES. `live` says that the record arrived on its day, not as history.
ROW = np.dtype(
    [
        ("source", np.int8),
        ("partition", np.int32),
        ("offset", np.int64),
        ("kind", np.int8),
        ("live", np.bool_),
        ("day", np.int32),
        ("time", np.int64),
        ("received", np.int64),
        ("id", np.uint64),
    ]
)
# What one post says about one stock. `share` is 1 over the number of stocks that the post names.
VOICE = np.dtype(
    [
        ("time", np.int64),
        ("author", np.uint64),
        ("keys", np.uint32, KEYS),
        ("share", np.float32),
        ("sentiment", np.float32),
        ("levels", np.float32, len(LEVELS)),
        ("is_news", np.bool_),
        ("is_retweet", np.bool_),
        ("is_signed", np.bool_),
    ]
)
# `rank` is the post's `id` XOR its `symbol_hash`.
MENTION = np.dtype([("row", np.int32), ("rank", np.uint64), ("voice", VOICE)])
# A mention that may be picked as an opinion.
CANDIDATE = np.dtype(
    [
        ("mention", np.int32),
        ("quality", np.float32),
        ("group", np.int8),
        ("sketch", np.uint64, 4),
        ("vector", np.float32, VECTOR_SIZE),
    ]
)


def id_hash(source: int, post_id: str) -> int:
    """Never 0. xxh3 only XORs its seed into a short text, so seeds alone would let two sources' ids collide."""
    return (xxh3_64_intdigest(post_id.encode(), source) ^ (NEWS_ID_MASK if source else 0)) or 1


def symbol_hash(symbol: str) -> int:
    return xxh3_64_intdigest(symbol.encode())


class Incoming(Struct, array_like=True, gc=False):
    source: Source
    partition: int
    offset: int
    received: int
    value: bytes


class Refusal(NamedTuple):
    """An input record that is rejected, and why. `record` is what the reject quotes."""

    source: Source
    partition: int
    offset: int
    error: RecordError
    record: bytes

    def reject(self, origin: Callable[[Source, int, int], str]) -> Reject:
        """`origin` names a place by its source, partition and offset."""
        return reject(origin(self.source, self.partition, self.offset), self.error, self.record)


class Batch(Struct, array_like=True):
    """Each table is in the order of the rows. Only the watchlist's stocks have mentions and quotes."""

    model: str
    partitions: tuple[int, int, int]  # how many each source has: a day closes when all have marked it
    rows: np.ndarray
    mentions: np.ndarray
    symbols: list[str]  # of the mentions
    embeddings: np.ndarray  # [mentions in tweets, d]
    candidates: np.ndarray
    texts: list[tuple[str, str]]  # of the candidates: the post's id and text
    quotes: list[tuple[int, Quote]]  # with their rows
    topics: tuple[str, str, str] = ("", "", "")  # each source's identity in Kafka, where it is known

    def __len__(self) -> int:
        return len(self.rows)

    def embedding_rows(self) -> np.ndarray:
        """For each mention, and for the end, how many embeddings come before it."""
        return np.concatenate([[0], np.cumsum(~self.mentions["voice"]["is_news"])])

    def part(self, start: int, end: int) -> "Batch":
        first, last = np.searchsorted(self.mentions["row"], [start, end]).tolist()
        chosen = slice(*np.searchsorted(self.candidates["mention"], [first, last]).tolist())
        mentions, candidates = self.mentions[first:last].copy(), self.candidates[chosen].copy()
        mentions["row"] -= start
        candidates["mention"] -= first
        return Batch(
            self.model,
            self.partitions,
            self.rows[start:end],
            mentions,
            self.symbols[first:last],
            self.embeddings[slice(*self.embedding_rows()[[first, last]])],
            candidates,
            self.texts[chosen],
            [(row - start, quote) for row, quote in self.quotes if start <= row < end],
            self.topics,
        )
