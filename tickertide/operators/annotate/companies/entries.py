"""Makes the table's entries from phrases, and lays a user's names over the packaged ones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tickertide.operators.annotate.companies.forms import shorter_forms
from tickertide.operators.annotate.companies.table import ENTRY, Form, Kind, Table, Trait, by_key
from tickertide.operators.annotate.companies.words import phrase_keys

_USERS_SIZE = 1  # a company that someone took the trouble to list is taken for a well-known one


class Phrase(NamedTuple):
    text: str
    company: int
    kind: Kind
    form: int = 0
    size: int = _USERS_SIZE
    role: int = 0


class Dictionary:
    """The traits of words."""

    def __init__(self, keys: np.ndarray, traits: np.ndarray) -> None:
        self._traits: dict[int, int] = defaultdict(int)
        for key, its in zip(keys.tolist(), traits.tolist(), strict=True):
            self._traits[key] |= its

    def has(self, word: str, traits: int) -> bool:
        keys = phrase_keys([word])[0]
        return len(keys) == 1 and bool(self._traits.get(keys[0], 0) & traits)

    def ticker_kind(self, symbol: str) -> Kind:
        if len(symbol) == 1 or self.has(symbol, Trait.ABBREVIATION):
            return Kind.ABBREVIATION
        return Kind.WORD_TICKER if self.has(symbol, Trait.PLAIN | Trait.PROPER) else Kind.TICKER


def entries_of(phrases: Sequence[Phrase]) -> tuple[np.ndarray, np.ndarray]:
    """An entry for each phrase, and the keys of the words that open a longer one."""
    keys = phrase_keys([phrase.text for phrase in phrases])
    # "MCDONALDS CORP" is written "McDonald's".
    singular = [
        " ".join([*words[:at], word[:-1]])
        for phrase in phrases
        if phrase.kind < Kind.INITIALS
        for words in [phrase.text.split()]
        for at, word in enumerate(words)
        if word[-1] in "sS" and len(word) > 3
    ]
    opening = {key for its in keys for key in its[:-1]} | {its[-1] for its in phrase_keys(singular) if its}
    rows = [(its[-1] if its else 0, *phrase[1:]) for its, phrase in zip(keys, phrases, strict=True)]
    entries = np.array(rows, ENTRY)
    entries["form"][[len(its) == 1 for its in keys]] |= np.uint8(Form.ONE_WORD)
    return entries, np.array(sorted(opening), np.uint64)


def with_own_names(table: Table, names: Mapping[str, Sequence[str]]) -> Table:
    """The user's names win. Those that only repeat the packaged list leave their companies as they are."""
    symbols, company_of = _companies(table.symbols, names)
    dictionary = Dictionary(table.keys, table.traits)
    phrases = [
        phrase
        for symbol, aliases in names.items()
        for alias in aliases
        for phrase in _phrases(alias, company_of[symbol], dictionary)
    ]
    for company, classes in enumerate(symbols[len(table.symbols) :], len(table.symbols)):
        main = classes.split()[0]
        kind = dictionary.ticker_kind(main)
        phrases.append(
            Phrase(main, company, kind, Form.CAPITALS | (Form.IF_KNOWN if kind == Kind.ABBREVIATION else 0))
        )
    own, opening = entries_of(phrases)

    listed = {(key, company) for key, company in table.entries[["key", "company"]].tolist()}
    whole = set(table.entries[table.entries["form"] & Form.WHOLE > 0][["key", "company"]].tolist())
    pairs = zip(own[["key", "company"]].tolist(), own["form"].tolist(), strict=True)
    own = own[
        [bool(pair[0]) and pair not in (whole if form & Form.WHOLE else listed) for pair, form in pairs]
    ]
    roles = np.zeros(len(symbols) + 1, np.uint8)  # the last is for the entries of no company
    roles[table.entries["company"]] = table.entries["role"]
    own["role"] = roles[own["company"]]
    own = own[np.lexsort((own["kind"], own["form"] & Form.WHOLE == 0))]
    return Table(
        symbols,
        by_key([own, table.entries]),
        np.concatenate([table.keys, opening]),
        np.concatenate([table.traits, np.full(len(opening), Trait.OPENS, table.traits.dtype)]),
    )


def _companies(listed: list[str], names: Mapping[str, Sequence[str]]) -> tuple[list[str], dict[str, int]]:
    """Symbols with the same name are one company's classes, and the user's come before the list's others."""
    classes = [line.split() for line in listed]
    company_of = {symbol: company for company, its in enumerate(classes) for symbol in its}
    bare = {symbol: shorter_forms(aliases[0])[-1].lower() for symbol, aliases in names.items() if aliases}
    named: dict[str, int] = {}
    for symbol in sorted(bare, key=lambda symbol: symbol not in company_of):
        company = named.setdefault(bare[symbol], company_of.get(symbol, len(classes)))
        if symbol not in company_of:
            classes += [[]] * (company == len(classes))
            classes[company].append(symbol)
            company_of[symbol] = company
    return [" ".join(sorted(its, key=lambda symbol: symbol not in names)) for its in classes], company_of


def _phrases(alias: str, company: int, dictionary: Dictionary) -> Iterator[Phrase]:
    """A name as given always counts. Cut down to a plain word it needs context, and to its first word a tag."""
    if not alias.strip():
        return
    forms = shorter_forms(alias)
    for form in forms:
        case = (
            Form.ANY_CASE if form[0].islower() else Form.CAPITALS if form.isupper() and " " not in form else 0
        )
        if form == alias or (form == forms[0] and len(forms) > 1):
            yield Phrase(form, company, Kind.GIVEN, case | Form.WHOLE)
        elif len(form) > 1 and not form.isdigit():
            yield Phrase(
                form, company, Kind.DOUBTFUL if dictionary.has(form, Trait.PLAIN) else Kind.GIVEN, case
            )
    if len(lead := forms[-1].split()[0]) > 3 and lead != forms[-1]:
        kind = Kind.DOUBTFUL if dictionary.has(lead, Trait.PLAIN) else Kind.WRITTEN
        yield Phrase(lead, company, kind, Form.IF_KNOWN)
