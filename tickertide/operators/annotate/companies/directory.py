"""The companies that a run knows, with their share classes, and where texts name them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import repeat

import numpy as np
from safetensors.numpy import load_file

from tickertide.models.spans import Span
from tickertide.operators.annotate.companies.clues import CLUES, WEIGHTS
from tickertide.operators.annotate.companies.entries import with_own_names
from tickertide.operators.annotate.companies.matching import KNOWN, match
from tickertide.operators.annotate.companies.table import DATA, Kind, Table, Trait, packaged_table, slot_of
from tickertide.operators.annotate.companies.words import ALPHABET, characters_of, phrase_keys

_LEAST_RELEVANCE = 0.05
_LONGEST_WORD = 32
_NO_TRACE = np.zeros((0, CLUES), np.int32)


@cache
def packaged_weights() -> np.ndarray:
    stored, weights = load_file(DATA / "weights.safetensors"), np.zeros(WEIGHTS, np.float32)
    weights[stored["clues"]] = stored["weights"]
    return weights


def table_of(names: Mapping[str, Sequence[str]], company_list: bool) -> Table:
    table = packaged_table()
    if not company_list:
        table = table._replace(symbols=[], entries=table.entries[table.entries["kind"] == Kind.NO_COMPANY])
    return with_own_names(table, names) if names else table


class Directory:
    """A company is a number. `symbols` has each one's main class, or the class that the watchlist follows."""

    def __init__(self, table: Table, weights: np.ndarray, watchlist: Collection[str] = ()) -> None:
        self._entries, self._slots, self._weights = table.entries, table.slots(), weights
        self._remembered_traits = lru_cache(1 << 14)(self._traits)
        classes = [line.split() for line in table.symbols]
        self.company_of = {symbol: company for company, its in enumerate(classes) for symbol in its}
        self.symbols = [its[0] for its in classes]
        for company in {self.company_of[symbol] for symbol in watchlist if symbol in self.company_of}:
            self.symbols[company] = next(symbol for symbol in classes[company] if symbol in watchlist)

    def is_plain(self, word: str) -> bool:
        return self._has(word, Trait.PLAIN)

    def lengthen_a_name(self, words: Sequence[str]) -> bool:
        """As "Energy Inc." does, and a legal form alone does not."""
        others = [word for word in words if not self._has(word, Trait.LEGAL_FORM)]
        return bool(others) and all(self._has(word, Trait.INDUSTRY) for word in others)

    def _has(self, word: str, trait: Trait) -> bool:
        return len(word) <= _LONGEST_WORD and bool(self._remembered_traits(word) & trait.value)

    def _traits(self, word: str) -> int:
        keys = phrase_keys([word])[0]
        return int(self._slots[slot_of(self._slots, np.uint64(keys[0]))]["traits"]) if len(keys) == 1 else 0

    def names(
        self,
        texts: Sequence[str],
        known: Sequence[tuple[int, int, int]],
        blanks: Iterable[tuple[int, int, int]],
    ) -> tuple[list[Span], list[str], list[float], list[int]]:
        """Every name's span, symbol and relevance, and where each text's start and the last one's end."""
        found = self.find(texts, known, blanks)
        symbols = list(map(self.symbols.__getitem__, found["company"].tolist()))
        fields = zip(found["start"].tolist(), found["end"].tolist(), symbols, strict=True)
        spans = list(map(tuple.__new__, repeat(Span), fields))  # a third of the time that Span() takes
        relevance = np.maximum(found["meant"].astype(np.float64) * found["about"], _LEAST_RELEVANCE).round(2)
        return (
            spans,
            symbols,
            relevance.tolist(),
            found["text"].searchsorted(np.arange(len(texts) + 1)).tolist(),
        )

    def find(
        self,
        texts: Sequence[str],
        known: Sequence[tuple[int, int, int]],
        blanks: Iterable[tuple[int, int, int]],
        trace: np.ndarray = _NO_TRACE,
    ) -> np.ndarray:
        """Rows of FOUND. `known` are rows of KNOWN, by text, and `blanks` a text and a range to pass over."""
        characters, bounds = characters_of(texts)
        starts = bounds.tolist()
        for text, start, end in blanks:
            characters[starts[text] + start : starts[text] + end] = ord(" ")
        told = np.array(known, KNOWN)
        tables = self._slots, self._entries, self._weights
        return match(characters, bounds, told, len(self.symbols), *ALPHABET, *tables, trace)
