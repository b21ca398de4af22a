"""Finds the stocks that posts name, and how far each post is about each of them."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from tickertide import limits
from tickertide.models.spans import Span
from tickertide.operators.annotate.cashtags import cashtags, link_test, listings
from tickertide.operators.annotate.companies import NAMED, TAGGED
from tickertide.operators.annotate.company_names import CompanyNames
from tickertide.operators.lettering import Legible, legible
from tickertide.settings import EngineSettings

if TYPE_CHECKING:
    from tickertide.operators.annotate.companies.directory import Directory

RELEVANT = 0.5  # from here on, a post is about the stock

_UNNAMED_TAG, _SOLE_UNNAMED_TAG = 0.1, 0.4  # a sole tag often stands for a product or a person in the text
_ONLY_IN_SUMMARY = 0.4  # at most
_CAPITALS = re.compile(r"(?<![\w$.])[A-Z0-9]{2,10}+(?:\.[A-Z]{1,2}\b)?(?![\w&])")
_AFTER_A_CASHTAG = re.compile(r"(\$[A-Z]{1,5})\u200b(?=[a-z])")
_NAME = re.compile(r"\b(?:[A-Z0-9]|[a-z](?=[A-Z]))\w*")
_HANDLE_OR_PATH = re.compile(r"(?:\b[ur]/|@)\w+|\b\w{1,63}\.(?:com|org|net|io|co)/\S*")
_BEFORE_A_LISTING = re.compile(r"((?: [A-Z]\w+[.,]?){1,3}) ?\( ?\w+ ?: ?([\w.]+)")
_SENTENCE_END = re.compile(r"(?<=[a-z\d)]{4})[.!?]\s+(?=[A-Z])|\n")


class Mentions(Struct, gc=False):
    """Every occurrence in order, then an empty span for each of `symbols` that the text does not spell.

    A symbol that `relevance` leaves out has 1.
    """

    spans: list[Span]
    relevance: dict[str, float]


class MentionFinder:
    """`names` maps a symbol to its company's names, and wins over the packaged `company_list`."""

    def __init__(
        self,
        names: Mapping[str, Sequence[str]] | None = None,
        watchlist: Collection[str] | None = None,
        company_list: bool = True,
        names_in_tweets: bool = False,
    ) -> None:
        self._names, self._watchlist, self._company_list = names or {}, watchlist or (), company_list
        self.names_in_tweets = names_in_tweets
        self.knows_names = bool(names)
        self.name_spans = CompanyNames(self._names).of

    @classmethod
    def of(cls, settings: EngineSettings) -> "MentionFinder":
        return cls(settings.names, settings.symbols, settings.company_list, settings.names_in_tweets)

    @cached_property
    def directory(self) -> "Directory":
        """Loaded for the first text that needs it: cashtags alone need neither the list nor numba."""
        from tickertide.operators.annotate.companies.directory import Directory, packaged_weights, table_of

        return Directory(table_of(self._names, self._company_list), packaged_weights(), self._watchlist)

    def in_tweet(self, text: str) -> list[Span]:
        if self.names_in_tweets:
            return self.in_texts([text], [None])[0].spans
        read = _read(text)
        return _as_sent(cashtags(read.text), read)

    def in_news(self, text: str, symbols: Sequence[str]) -> list[Span]:
        return self.in_texts([text], [symbols])[0].spans

    def in_texts(self, texts: Sequence[str], symbols: Sequence[Sequence[str] | None]) -> list[Mentions]:
        """Cashtags, listings, names and bare tickers. `symbols` are each news item's, and None for a tweet.

        They are found in the text as a person sees it, and placed in the text as sent.
        """
        read = list(map(_read, texts))
        texts = [one.text for one in read]
        spelled, known, blanks = self.spelled(texts, symbols)
        spans, named, chances, bounds = self.directory.names(texts, known, blanks)
        found: list[Mentions] = []
        for text, tags, its, start, end in zip(texts, symbols, spelled, bounds, bounds[1:], strict=False):
            relevance: dict[str, float] = {}
            for at in range(start, end):
                relevance.setdefault(named[at], chances[at])
            mentions = Mentions(spans[start:end], relevance)
            if start < end and ":" in text and "(" in text:
                self._drop_namesakes(mentions, text)
            if (
                its
                or (tags and not all(map(relevance.__contains__, tags)))
                or end - start > limits.SYMBOLS_A_POST
            ):
                self._add_symbols(mentions, text, its, tags or ())
            if tags is not None and "\n" in text:
                _lower_the_summarys(mentions, text, its)
            mentions.spans = _as_sent(mentions.spans, read[len(found)])
            found.append(mentions)
        return found

    def spelled(
        self, texts: Sequence[str], symbols: Sequence[Sequence[str] | None]
    ) -> tuple[list[list[Span]], list[tuple[int, int, int]], list[tuple[int, int, int]]]:
        """Each text's cashtags and listings, and what the directory is to know of them and to pass over."""
        company_of, spelled, known, blanks = self.directory.company_of, [], [], []
        for number, text in enumerate(texts):
            spans = cashtags(text) if "$" in text else []
            if spans:
                blanks += [(number, span.start, span.end) for span in spans]
            if "/" in text or "@" in text:
                blanks += [(number, *match.span()) for match in _HANDLE_OR_PATH.finditer(text)]
            if ":" in text and (listed := listings(text)):
                blanks += [(number, one.start, one.end) for one in listed]
                spans = _apart(spans + [one.span for one in listed if one.span])
            for symbol in symbols[number] or ():
                if symbol in company_of:
                    known.append((number, company_of[symbol], TAGGED))
            for span in spans:
                if span.symbol in company_of:
                    known.append((number, company_of[span.symbol], NAMED))
            spelled.append(spans)
        return spelled, known, blanks

    def _drop_namesakes(self, mentions: Mentions, text: str) -> None:
        """In "Vertex Energy (NASDAQ: VTNR)", the listing shows that "Vertex" only starts another firm's name."""
        company_of = self.directory.company_of

        def is_namesake(name: Span) -> bool:
            rest = _BEFORE_A_LISTING.match(text, name.end)
            if not rest or company_of.get(rest[2]) == company_of[name.symbol]:
                return False
            return self.directory.lengthen_a_name(rest[1].split())

        mentions.spans = [name for name in mentions.spans if not is_namesake(name)]
        mentions.relevance = {name.symbol: mentions.relevance[name.symbol] for name in mentions.spans}

    def _add_symbols(self, mentions: Mentions, text: str, spelled: list[Span], tags: Sequence[str]) -> None:
        """Adds a text's cashtags, listings and tags to the names that were found in it."""
        company_of, relevance = self.directory.company_of, mentions.relevance
        written = dict.fromkeys([span.symbol for span in spelled])
        own, unlisted = written | dict.fromkeys(tags), set()
        for symbol in own:
            if symbol not in company_of:
                unlisted.add(symbol)
                continue
            # A name stands for the class that the text spells, or else for the one that the item has.
            usual = self.directory.symbols[company_of[symbol]]
            if (
                usual != symbol
                and usual in relevance
                and usual not in (written if symbol in written else own)
            ):
                relevance[symbol] = relevance.pop(usual)
                mentions.spans = [
                    one._replace(symbol=symbol) if one.symbol == usual else one for one in mentions.spans
                ]
        spans = mentions.spans + _bare_tickers(text, unlisted) if unlisted else mentions.spans
        if len(spans) + len(spelled) + len(tags) > limits.SYMBOLS_A_POST:
            spans = _within_limits(spans, own, limits.MENTIONS_A_POST - len(spelled) - len(tags))
        if spelled or spans is not mentions.spans:
            mentions.spans = spans = _apart(spelled + spans)
        for span in spelled:
            if text[span.start] == "$":
                relevance.pop(span.symbol, None)
        named = {span.symbol for span in spans}
        unnamed = [tag for tag in own if tag not in named and tag not in written]
        if len(own) <= limits.SYMBOLS_A_POST and len(spans) <= limits.MENTIONS_A_POST:  # or it is rejected
            for tag in unnamed:
                relevance[tag] = self._of_unnamed(tag, text, tags, mentions)
        spans += [Span(0, 0, tag) for tag in unnamed]

    def _of_unnamed(self, tag: str, text: str, tags: Sequence[str], mentions: Mentions) -> float:
        """The relevance of one of an item's `symbols` that was not found in its text."""
        company_of, relevance = self.directory.company_of, mentions.relevance
        if tag not in company_of and (not self._company_list or self._may_name(text, tag, mentions.spans)):
            return 1.0
        has_subject = False
        for span in mentions.spans:
            if company_of.get(span.symbol, span.symbol) == company_of.get(tag):
                return relevance.get(span.symbol, 1.0)
            has_subject |= relevance.get(span.symbol, 1) >= RELEVANT
        is_sole = len(tags) == 1 or len({company_of.get(one, one) for one in tags}) == 1
        return _SOLE_UNNAMED_TAG if is_sole and not has_subject else _UNNAMED_TAG

    def _may_name(self, text: str, symbol: str, found: list[Span]) -> bool:
        """Whether a word may be the name of a stock whose name is unknown: most start as their symbol does.

        Another company's name must have the second letter too, as "Facebook" does for FB, and a plain word
        must start with three.
        """
        others = {span.start for span in found if symbol[1:2] not in text[span.start + 1 : span.end].upper()}
        return any(
            word[0].upper().startswith(symbol[:3]) or not self.directory.is_plain(word[0])
            for word in _NAME.finditer(text)
            if word[0][0].upper() == symbol[0] and word.start() not in others
        )


def _read(text: str) -> Legible:
    """A zero-width space hides inside a cashtag, but between its capitals and a small letter it ends it."""
    return legible(_AFTER_A_CASHTAG.sub(r"\1 ", text) if "\u200b" in text else text)


def _as_sent(spans: list[Span], read: Legible) -> list[Span]:
    return spans if read.places is None else [Span(*read.to_sent(a, b), symbol) for a, b, symbol in spans]


def _lower_the_summarys(mentions: Mentions, text: str, spelled: list[Span]) -> None:
    """The subject is in the headline, or else in the summary's first sentence. Credits and plugs come later."""
    relevance, lead_end = mentions.relevance, text.index("\n")
    if not any(
        0 < span.end <= lead_end and relevance.get(span.symbol, 1) >= RELEVANT for span in mentions.spans
    ):
        stop = _SENTENCE_END.search(text, lead_end + 2)
        lead_end = stop.start() if stop else len(text)
    leading = {span.symbol for span in mentions.spans if 0 < span.end <= lead_end}
    for symbol in (
        {span.symbol for span in mentions.spans if span.end} - leading - {span.symbol for span in spelled}
    ):
        relevance[symbol] = min(relevance.get(symbol, 1), _ONLY_IN_SUMMARY)


def _bare_tickers(text: str, symbols: Collection[str]) -> list[Span]:
    in_link = link_test(text)
    return [
        Span(*match.span(), match[0])
        for match in _CAPITALS.finditer(text)
        if match[0] in symbols and not in_link(match.start())
    ]


def _apart(spans: list[Span]) -> list[Span]:
    """In order. Of two that overlap, the earlier stays."""
    kept: list[Span] = []
    for span in sorted(spans):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept


def _within_limits(names: list[Span], own: Collection[str], room: int) -> list[Span]:
    """The first names, so that names never take a post past the limits. Repeats are the first to go."""
    symbols, firsts, repeats = set(own), {}, []
    for span in names:
        if span.symbol in firsts:
            repeats.append(span)
        elif span.symbol in symbols or len(symbols) < limits.SYMBOLS_A_POST:
            symbols.add(span.symbol)
            firsts[span.symbol] = span
    return [*firsts.values(), *repeats][: max(room, 0)]
