"""Rebuilds the packaged table of company names.

python scripts/companies/build.py company_tickers_exchange.json [--dictionaries /usr/share/dict]

The SEC publishes the list at sec.gov/files/company_tickers_exchange.json. The dictionaries are SCOWL's
american-english and american-english-huge (Debian's wamerican and wamerican-huge).
"""

import argparse
import re
import tomllib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tickertide.operators.annotate.companies.entries import Dictionary, Phrase, entries_of
from tickertide.operators.annotate.companies.forms import shorter_forms
from tickertide.operators.annotate.companies.table import Form, Kind, Role, Table, Trait, by_key
from tickertide.operators.annotate.companies.words import phrase_keys
from tickertide.streams.files.names import SecRow, read_sec_list

HERE = Path(__file__).parent
SIZES = (300, 1000, 2000, 4000)  # the ranks at which the next size starts
OVER_THE_COUNTER = len(SIZES) + 1
FUND = re.compile(
    r"\b(?:ETFs?|ETNs?|ETP|funds?|portfolio|municipal|muni|iShares|SPDR|ProShares|Grayscale|Nuveen|PIMCO)\b"
    r"|\b(?:gold|silver|metals?|platinum|palladium|bitcoin|ether(?:eum)?|currency\w*|QQQ|term|income|opportunit\w+"
    r"|bond|equity|dividend|index|MiniShares)\b(?!.*(?:real|propert)).*\btrust\b"
    r"|^(?:BlackRock|Eaton Vance|abrdn) .*trust",
    re.IGNORECASE,
)
NOT_COMMON = re.compile(r"\.(?:P[A-Z]?|W[A-Z]*|UN?|R[A-Z]*)$")
SAME_LEGAL_FORMS = (
    ("inc", "incorporated"),
    ("corp", "corporation"),
    ("co", "company"),
    ("cos", "companies"),
    ("ltd", "limited"),
    ("holdings", "holding", "hldgs"),
    ("international", "intl"),
    ("group", "gr"),
)
OTHER_LEGAL_FORMS = (
    "plc",
    "llc",
    "lp",
    "ag",
    "sa",
    "nv",
    "se",
    "ab",
    "asa",
    "spa",
    "oyj",
    "gmbh",
    "bhd",
    "berhad",
)
SHORT_ENDINGS = {
    **{"pharmaceuticals": "Pharma", "pharmaceutical": "Pharma", "technologies": "Tech", "technology": "Tech"},
    **{"financial": "Finl", "biosciences": "Bio", "laboratories": "Labs", "semiconductor": "Semi"},
}
JOINING = {"of", "and", "&", "the", "de", "for", "in", "to", "on", "at", "do", "y", "-", "+", "us", "u.s."}
NAMES_OF_AN_INDUSTRY = 6


class Company(NamedTuple):
    name: str
    classes: list[str]
    size: int
    written: list[str]
    namesakes: int  # the companies whose names start with the same word


def common_shares(symbols: list[str]) -> list[str]:
    """The main share, which the SEC lists first but for its warrants, and the other common classes."""
    shares = [one for one in symbols if not NOT_COMMON.search(one)]
    shares = [
        one for one in shares if not (len(one) == 5 and one[-1] in "WURP" and len(shares) > 1)
    ] or shares
    if not shares:
        return []
    main, root = shares[0], shares[0].partition(".")[0]

    def is_class(other: str) -> bool:
        in_series = main[-1] in "ABCGKL" and other.startswith(main[:-1]) and len(other) <= len(main)
        return (
            other.partition(".")[0] == root
            or in_series
            or (len(other) == 5 and other[:4] == main and other[4] in "ABK")
        )

    return list(filter(is_class, shares))


def read_companies(rows: list[SecRow]) -> list[Company]:
    written, unwanted = {}, set()
    for line in (HERE / "written_names.txt").read_text().splitlines():
        symbol, _, names = line.partition(" ")
        if symbol.startswith("-"):
            unwanted.add(symbol[1:])
        elif symbol != "#":
            written[symbol] = names.split(", ") if names else []
    filers = defaultdict(list)
    for row in rows:
        filers[row.cik].append(row)
    companies, first_words = [], Counter(its[0].name.lower().split()[0] for its in filers.values())
    for rank, its in enumerate(filers.values()):
        classes = common_shares([row.symbol for row in its])
        if classes and classes[0] not in unwanted and (classes[0] in written or not FUND.search(its[0].name)):
            size = bisect_right(SIZES, rank)
            if classes[0] in written:
                size = min(size, 1)
            elif its[0].exchange in ("OTC", None):
                size = OVER_THE_COUNTER if size > 1 else size + 1
            namesakes = first_words[its[0].name.lower().split()[0]]
            companies.append(Company(its[0].name, classes, size, written.pop(classes[0], []), namesakes))
    if written:
        print("No longer listed:", *written)
    return companies


def word_traits(common: list[str], groups: dict[str, Any], companies: list[Company]) -> dict[int, int]:
    later = Counter(word.lower() for one in companies for word in shorter_forms(one.name)[-1].split()[1:])
    industries = [
        word for word, count in later.items() if count >= NAMES_OF_AN_INDUSTRY and word not in JOINING
    ]
    lists = [
        (Trait.PLAIN, [word for word in common if word.islower()] + groups["plain"].split() + industries),
        (Trait.PROPER, [word for word in common if word.istitle()]),
        (Trait.LEGAL_FORM, [word for same in SAME_LEGAL_FORMS for word in same] + list(OTHER_LEGAL_FORMS)),
        (Trait.INDUSTRY, [word for word in industries if len(word) > 2]),
        (Trait.ABBREVIATION, groups["abbreviations"].split()),
        *((Trait[name.upper()], words.split()) for name, words in groups["groups"].items()),
    ]
    traits: dict[int, int] = defaultdict(int)
    for trait, words in lists:
        for keys in phrase_keys(words):
            if len(keys) == 1:
                traits[keys[0]] |= trait
    return traits


def forms_of(company: Company, dictionary: Dictionary, rare: set[str]) -> Iterator[tuple[str, Kind, int]]:
    def is_word(text: str) -> bool:
        return dictionary.has(text, Trait.PLAIN | Trait.ABBREVIATION) or text.lower() in rare

    for name in company.written:
        text = name.removeprefix("?")
        is_initials = text.isupper() and " " not in text
        any_case = (text.isalpha() and len(text) > 3 and not is_word(text)) or text[0].islower()
        form = Form.CAPITALS if is_initials else Form.ANY_CASE if any_case else 0
        yield text, Kind.WRITTEN if text == name else Kind.DOUBTFUL, form

    *legal, bare = shorter_forms(company.name)
    for name in legal:
        stem, _, last = name.rpartition(" ")
        same = next((same for same in SAME_LEGAL_FORMS if last.lower().rstrip(".") in same), (last,))
        for text in (f"{stem} {ending}".strip() for ending in same):
            is_plain = last.lower().startswith(("group", "international", "holding", "compan"))
            kind = Kind.PLAIN_PHRASE if is_plain and all(map(is_word, stem.split())) else Kind.LEGAL
            yield text, kind, Form.WHOLE if name == legal[0] else 0
    words = bare.split()
    if len(words) > 1 and words[-1].lower() in SHORT_ENDINGS:
        text = " ".join([*words[:-1], SHORT_ENDINGS[words[-1].lower()]])
        yield text, kind_of(text, company.name, dictionary, rare), Form.CUT
    for count in range(len(words), 0, -1):
        if words[count - 1].lower() in JOINING and count < len(words):
            continue
        text, is_cut = " ".join(words[:count]).rstrip(","), count < len(words)
        kind = kind_of(text, company.name, dictionary, rare)
        form = Form.CUT if is_cut else 0 if legal else Form.WHOLE
        if kind == Kind.INITIALS:
            form |= Form.CAPITALS
        elif kind in (Kind.COINED, Kind.PHRASE) and company.size <= 1 and not is_cut and len(text) > 4:
            kind, form = Kind.WRITTEN, form | (Form.ANY_CASE if kind == Kind.COINED else 0)
        if is_cut and is_vague(text, kind, company, dictionary):
            form |= Form.IF_KNOWN
        if len(text) > 1 and re.search(r"[^\W\d]", text):
            yield text, kind, form

    for symbol in company.classes:
        kind = dictionary.ticker_kind(symbol)
        any_case = company.size == 0 and kind == Kind.TICKER and len(symbol) > 3 and not is_word(symbol)
        yield (
            symbol,
            kind,
            Form.ANY_CASE if any_case else Form.CAPITALS | (Form.IF_KNOWN if len(symbol) == 1 else 0),
        )


def is_vague(start: str, kind: Kind, company: Company, dictionary: Dictionary) -> bool:
    """Whether the first words of a name say too little: "Global", "Toronto", "New Jersey"."""
    known = Trait.PLAIN | Trait.PROPER | Trait.ABBREVIATION
    words = re.findall(r"\w+", start)
    if len(start) < 3 or "acquisition" in company.name.lower():
        return True
    if all(dictionary.has(word, known) for word in words):
        if len(words) == 1 and len(start) > 3 and company.size < OVER_THE_COUNTER and not company.written:
            return dictionary.has(start, Trait.INDUSTRY | Trait.ABBREVIATION) or company.namesakes > 2
        return (
            len(words) == 1
            or (company.size > 1 and not dictionary.has(words[-1], Trait.INDUSTRY))
            or company.size > 3
        )
    return kind == Kind.INITIALS and company.size > 2


def kind_of(text: str, name: str, dictionary: Dictionary, rare: set[str]) -> Kind:
    words = re.findall(r"[^\W_]+", text)
    if len(words) > 1 and len("".join(words)) > 4:
        is_plain = all(
            dictionary.has(word, Trait.PLAIN | Trait.ABBREVIATION) or word.isdigit() for word in words
        )
        return Kind.PLAIN_PHRASE if is_plain else Kind.PHRASE
    word = "".join(words)
    if dictionary.has(word, Trait.PLAIN) and len(word) > 2 and not (text.isupper() and not name.isupper()):
        return Kind.PLAIN_WORD
    if (text.isupper() and len(word) <= (3 if name.isupper() else 4)) or dictionary.has(
        word, Trait.ABBREVIATION
    ):
        return Kind.INITIALS
    if dictionary.has(word, Trait.PLAIN):
        return Kind.PLAIN_WORD
    if dictionary.has(word, Trait.PROPER):
        return Kind.PROPER_NAME
    return Kind.RARE_WORD if {word.lower(), word.title()} & rare or len(word) < 4 else Kind.COINED


def build(sec_list: Path, dictionaries: Path) -> Table:
    groups = tomllib.loads((HERE / "word_groups.toml").read_text())
    companies = read_companies(read_sec_list(sec_list))
    traits = word_traits((dictionaries / "american-english").read_text().split(), groups, companies)
    dictionary = Dictionary(np.array(list(traits), np.uint64), np.array(list(traits.values())))
    rare = set((dictionaries / "american-english-huge").read_text().split())
    roles = dict.fromkeys(groups["sources"].split(), Role.SOURCE) | dict.fromkeys(
        groups["brokers"].split(), Role.BROKER
    )

    phrases = [Phrase(text.strip(), -1, Kind.NO_COMPANY) for text in groups["other_things"].split(",")]
    for number, company in enumerate(companies):
        role = roles.get(company.classes[0], Role.NONE)
        phrases += [
            Phrase(text, number, kind, form, company.size, role)
            for text, kind, form in forms_of(company, dictionary, rare)
        ]
    entries, opening = entries_of(phrases)
    elsewhere = [keys[-1] for keys in phrase_keys(groups["elsewhere"].split(","))]
    is_name = (entries["kind"] > Kind.LEGAL) & (entries["kind"] < Kind.TICKER)
    entries["form"][np.isin(entries["key"], np.array(elsewhere, np.uint64)) & is_name] |= np.uint8(
        Form.IF_KNOWN
    )
    for key in opening.tolist():
        traits[key] |= Trait.OPENS
    keys = sorted(traits)
    symbols = [" ".join(company.classes) for company in companies]
    return Table(
        symbols,
        preferred_first(entries),
        np.array(keys, np.uint64),
        np.array([traits[key] for key in keys], np.uint16),
    )


def preferred_first(entries: np.ndarray) -> np.ndarray:
    """Of companies that share a name: the one that writers mean, then one whose whole name it is, then the largest."""
    is_written = np.isin(entries["kind"], (Kind.NO_COMPANY, Kind.WRITTEN, Kind.DOUBTFUL))
    is_ticker, is_cut = entries["kind"] >= Kind.TICKER, entries["form"] & Form.CUT > 0
    is_short = is_cut & (entries["kind"] == Kind.INITIALS)  # "DHI" is a ticker before it is DHI Group
    order = np.lexsort(
        (entries["company"], entries["size"] + 3 * is_cut, is_ticker + 2 * is_short, ~is_written)
    )
    entries = by_key([entries[order]])
    kept: dict[tuple[int, int, bool], int] = {}
    leaders: dict[tuple[int, bool], int] = {}
    for at, (key, company, kind, form, *_) in enumerate(entries.tolist()):
        first = kept.setdefault((key, company, kind >= Kind.TICKER), at)
        entries["form"][first] |= form & Form.WHOLE
        if first != at and kind == Kind.WRITTEN and not form & Form.ONE_WORD:  # "JP Morgan" beside "JPMorgan"
            entries["form"][first] &= ~np.uint8(Form.ONE_WORD)
        if first == at != (leader := leaders.setdefault((key, kind >= Kind.TICKER), at)):
            entries["form"][at] |= Form.IF_KNOWN
            entries["form"][leader] |= Form.SHARED
    return entries[sorted(kept.values())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sec_list", type=Path)
    parser.add_argument("--dictionaries", type=Path, default=Path("/usr/share/dict"))
    arguments = parser.parse_args()
    table = build(arguments.sec_list, arguments.dictionaries)
    table.save()
    print(f"{len(table.symbols):,} companies under {len(table.entries):,} names and tickers")
