"""The table that names are looked up in: every form of every name, and what is known of each word."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from tickertide.kernels.cache import njit
from tickertide.operators.listed import SYMBOLS_FILE, listed_companies

DATA = Path(__file__).parent / "data"


class Kind(IntEnum):
    """Where a form of a name comes from, and how much else it may mean. The surer kinds come first."""

    GIVEN = 0  # by the user
    NO_COMPANY = 1  # "price target"
    WRITTEN = 2  # "Google"
    LEGAL = 3  # "Target Corp"
    PHRASE = 4  # "Cal-Maine Foods"
    COINED = 5  # "Ocugen"
    PLAIN_PHRASE = 6  # "Natural Resource"
    DOUBTFUL = 7  # "Target", which writers do use
    RARE_WORD = 8  # "Matson"
    PROPER_NAME = 9  # "Dana"
    PLAIN_WORD = 10  # "Stride"
    INITIALS = 11  # "ACM"
    TICKER = 12
    WORD_TICKER = 13  # "ALL"
    ABBREVIATION = 14  # "AI"


class Form(IntFlag):
    CAPITALS = 1  # needs all its capitals
    ANY_CASE = 2  # needs none
    CUT = 4  # the first words of a longer name
    SHARED = 8  # with another company
    IF_KNOWN = 16  # counts only where the post names the company in another way too
    WHOLE = 32  # the name as its list gives it
    ONE_WORD = 64  # so "Next Decade" is not NextDecade


class Trait(IntFlag):
    OPENS = 1  # a longer name starts so
    PLAIN = 2
    PROPER = 4
    LEGAL_FORM = 8
    INDUSTRY = 16  # ends many names: "Energy", "Therapeutics"
    ABBREVIATION = 32
    JOINS = 64  # "and", "or"
    RATING = 128
    SAYING = 256
    MARKETS = 512
    OWN = 1024
    PASSING = 2048


class Role(IntEnum):
    """What a company often is in news about others."""

    NONE = 0
    BROKER = 1
    SOURCE = 2


# `size` is 0 for the largest companies and 4 for the smallest, and 5 over the counter.
ENTRY = np.dtype(
    [("key", "u8"), ("company", "i4"), ("kind", "u1"), ("form", "u1"), ("size", "u1"), ("role", "u1")]
)
SLOT = np.dtype([("key", "u8"), ("traits", "i4"), ("entry", "i4")])


class Table(NamedTuple):
    """A key may repeat in `keys`. Its entries stand together, the preferred one first."""

    symbols: list[str]  # of each company: its classes between spaces, the main one first
    entries: np.ndarray
    keys: np.ndarray
    traits: np.ndarray

    def slots(self) -> np.ndarray:
        """An open hash table of the keys' traits and first entries."""
        slots = np.zeros(1 << int(1.5 * (len(self.keys) + len(self.entries))).bit_length(), SLOT)
        _fill(slots, self.keys, self.traits, self.entries)
        return slots

    def save(self) -> None:
        SYMBOLS_FILE.write_text("".join(f"{line}\n" for line in self.symbols))
        columns = {f"entries.{name}": self.entries[name].copy() for name in ENTRY.names or ()}
        (DATA / "table.safetensors").write_bytes(save({"keys": self.keys, "traits": self.traits, **columns}))


@cache
def packaged_table() -> Table:
    arrays = load_file(DATA / "table.safetensors")
    entries = np.empty(len(arrays["entries.key"]), ENTRY)
    for name in ENTRY.names or ():
        entries[name] = arrays[f"entries.{name}"]
    return Table(listed_companies(), entries, arrays["keys"], arrays["traits"])


def by_key(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The entries of earlier parts are preferred."""
    entries = np.concatenate(list(parts))
    return entries[entries["key"].argsort(kind="stable")]


@njit(cache=True)
def slot_of(slots: np.ndarray, key: np.uint64) -> np.int64:
    """The key's slot, or an empty one."""
    at = np.int64(key >> np.uint64(1)) & (len(slots) - 1)
    while slots[at].key and slots[at].key != key:
        at = (at + 1) & (len(slots) - 1)
    return at


@njit(cache=True)
def _fill(slots: np.ndarray, keys: np.ndarray, traits: np.ndarray, entries: np.ndarray) -> None:
    """A slot's `entry` counts from 1, so that an empty slot has none."""
    for at, key in enumerate(keys):
        slot = slots[slot_of(slots, key)]
        slot.key, slot.traits = key, slot.traits | traits[at]
    for at in range(len(entries) - 1, -1, -1):
        slot = slots[slot_of(slots, entries[at].key)]
        slot.key, slot.entry = entries[at].key, at + 1
