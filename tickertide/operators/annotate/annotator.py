"""The stateless stage: raw input records in; annotations, rejects and one batch for the market out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tickertide.errors import RecordError
from tickertide.models.spans import Span
from tickertide.operators.annotate.annotation import annotate
from tickertide.operators.annotate.faults import Faults
from tickertide.operators.annotate.fingerprints import fingerprints
from tickertide.operators.annotate.mentions import RELEVANT, MentionFinder
from tickertide.operators.annotate.named_levels import NO_LEVELS, named_levels
from tickertide.operators.annotate.slicing import light_runs
from tickertide.operators.batch import (
    CANDIDATE,
    MENTION,
    ROW,
    Batch,
    Incoming,
    Refusal,
    RowKind,
    id_hash,
    symbol_hash,
)
from tickertide.operators.decoding import Post, Quote, decode
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.opinions.quality import QUOTED_CHARACTERS, qualities
from tickertide.operators.timing import Timer
from tickertide.operators.trading_days import LIVE_AFTER_CLOSE, calendar, to_day
from tickertide.records import SOURCES, Annotation, Mention
from tickertide.settings import EngineSettings

_Copies = dict[tuple[Post, int], list[int]]  # the rows of each post in each partition
_SOURCE_NUMBERS = {source: number for number, source in enumerate(SOURCES)}


class Prepared(NamedTuple):
    batch: Batch
    annotations: list[Annotation]
    refusals: list[Refusal]


class _Named(Struct, gc=False):
    """A watched stock in the post with this index."""

    post: int
    mention: Mention
    breadth: float  # the post's total relevance, and at least 1
    subjects: int  # how many stocks the post is about


class Annotator:
    def __init__(
        self,
        models: Models,
        watchlist: frozenset[str] | None,
        names: Mapping[str, Sequence[str]],
        partitions: tuple[int, int, int],
        timer: Timer = nullcontext,
        *,
        company_list: bool = True,
        names_in_tweets: bool = False,
    ) -> None:
        self._models = models
        self._watchlist = watchlist
        self._finder = MentionFinder(names, watchlist, company_list, names_in_tweets)
        self._partitions = partitions
        self._timer = timer
        self._faults = Faults()

    @classmethod
    def of(
        cls,
        models: Models,
        settings: EngineSettings,
        partitions: tuple[int, int, int],
        timer: Timer = nullcontext,
    ) -> "Annotator":
        reach = {"company_list": settings.company_list, "names_in_tweets": settings.names_in_tweets}
        return cls(models, settings.symbols, settings.names, partitions, timer, **reach)

    def in_runs(self, records: list[Incoming]) -> Iterator[Prepared]:
        """Any number of records, so few at a time that memory stays bounded."""
        return map(self, light_runs(records))

    def __call__(self, records: Sequence[Incoming]) -> Prepared:
        """One of the `light_runs`."""
        try:
            prepared = self._prepare(records, {})
        except MemoryError:
            raise
        except Exception:
            return self._prepare(records, self._faults.blame(records, lambda some: self._prepare(some, {})))
        self._faults.passed(records)
        return prepared

    def _prepare(self, records: Sequence[Incoming], culprits: dict[int, RecordError]) -> Prepared:
        with self._timer("decode"):
            rows, copies, quotes, rejects = self._decode(records, culprits)
        posts, repeats = [post for post, _ in copies], list(copies.values())
        post_rows = np.array([same[0] for same in repeats], np.int32)
        with self._timer("tag"):
            tagged, spans, vectors = annotate(posts, self._finder, self._models.tagging)
        with self._timer("describe"):
            annotations, named = [], []
            for index, annotation in enumerate(tagged):
                if isinstance(annotation, RecordError):
                    rows["kind"][repeats[index]] = RowKind.REJECT
                    rejects += [(row, annotation) for row in repeats[index]]
                    continue
                annotations.append(annotation)
                breadth, subjects = 0.0, 0
                for mention in annotation.mentions:
                    breadth, subjects = (
                        breadth + mention.relevance,
                        subjects + (mention.relevance >= RELEVANT),
                    )
                for mention in annotation.mentions:
                    if self._watchlist is None or mention.symbol in self._watchlist:
                        named.append(_Named(index, mention, max(breadth, 1), subjects))
            mentions, candidates, texts = self._describe(posts, rows[post_rows], post_rows, named, vectors)
        with self._timer("embed"):
            embeddings = self._embed(posts, spans, named)
        symbols = [one.mention.symbol for one in named]
        batch = Batch(
            self._models.id, self._partitions, rows, mentions, symbols, embeddings, candidates, texts, quotes
        )
        bad = ((records[row], error) for row, error in rejects)
        refusals = [Refusal(one.source, one.partition, one.offset, error, one.value) for one, error in bad]
        return Prepared(batch, annotations, refusals)

    def _decode(
        self, records: Sequence[Incoming], culprits: dict[int, RecordError]
    ) -> tuple[np.ndarray, _Copies, list[tuple[int, Quote]], list[tuple[int, RecordError]]]:
        days = calendar()
        rows, quotes, rejects = [], [], []
        posts: _Copies = {}
        for row, incoming in enumerate(records):
            source, partition, received = incoming.source, incoming.partition, incoming.received
            number, time, post_id = _SOURCE_NUMBERS[source], received, 0
            try:
                if row in culprits:
                    raise culprits[row]
                record = decode(source, incoming.value, received)
                if isinstance(record, Post):
                    kind, day, time = RowKind.POST, days.day_of(record.time), record.time
                    post_id = id_hash(number, record.id)
                    # An exact repeat needs only its row, by which the market will know it.
                    posts.setdefault((record, partition), []).append(row)
                elif isinstance(record, Quote):
                    kind, day, time = RowKind.BAR, record.day, record.time
                    if self._watchlist is None or record.symbol in self._watchlist:
                        quotes.append((row, record))
                else:
                    kind, day = RowKind.MARK, days.before(to_day(record.mark) + 1)
                live = kind == RowKind.MARK or received <= days.close(day) + LIVE_AFTER_CLOSE
            except RecordError as error:
                kind, day, live = RowKind.REJECT, 0, True
                rejects.append((row, error))
            rows.append((number, partition, incoming.offset, kind, live, day, time, received, post_id))
        return np.array(rows, ROW), posts, quotes, rejects

    def _describe(
        self,
        posts: list[Post],
        rows: np.ndarray,
        row_numbers: np.ndarray,
        named: list[_Named],
        vectors: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, list[tuple[str, str]]]:
        """The mentions, and the candidates for opinions with their texts."""
        of = np.array([one.post for one in named], np.int64)
        prints, ids = fingerprints([post.text for post in posts])[of], rows["id"][of]
        authors = np.array(
            [xxh3_64_intdigest(one.author.encode()) if one.author else 0 for one in posts], "u8"
        )[of]
        mentions = np.zeros(len(named), MENTION)
        mentions["row"] = row_numbers[of]
        mentions["rank"] = ids ^ np.array([symbol_hash(one.mention.symbol) for one in named], "u8")
        voices = mentions["voice"]
        voices["time"] = rows["time"][of]
        voices["author"] = np.where(authors != 0, authors, ids)  # a post with no author speaks for itself
        voices["is_signed"] = authors != 0
        voices["is_news"] = rows["source"][of] == _SOURCE_NUMBERS["news"]
        voices["is_retweet"] = prints["retweet"]
        voices["keys"] = prints["keys"]
        voices["share"] = [one.mention.relevance / one.breadth for one in named]
        voices["sentiment"] = [
            one.mention.probabilities.positive - one.mention.probabilities.negative for one in named
        ]
        voices["levels"] = NO_LEVELS
        for index, one in enumerate(named):
            numerals = one.mention.relevance >= RELEVANT and one.mention.numerals
            if numerals and (levels := named_levels(numerals, posts[one.post].text)):
                voices["levels"][index] = levels

        # As an opinion, a post is shared evenly among the stocks that it is about, and says nothing of the rest.
        shares = np.array(
            [1 / one.subjects if one.mention.relevance >= RELEVANT else 0 for one in named], np.float32
        )
        chosen, quality = qualities(
            voices,
            shares,
            prints["words"],
            [one.mention for one in named],
            [posts[one.post].text for one in named],
        )
        candidates = np.zeros(len(chosen), CANDIDATE)
        candidates["mention"], candidates["quality"] = chosen, quality
        candidates["sketch"], candidates["vector"] = prints["sketch"][chosen], vectors[of[chosen]]
        candidates["group"] = self._models.grouper(candidates["vector"])
        texts = [(posts[post].id, posts[post].text[:QUOTED_CHARACTERS]) for post in of[chosen].tolist()]
        return mentions, candidates, texts

    def _embed(self, posts: list[Post], spans: list[list[Span]], named: list[_Named]) -> np.ndarray:
        targets: dict[int, list[str]] = {}
        for one in named:
            if posts[one.post].source == "tweets":
                targets.setdefault(one.post, []).append(one.mention.symbol)
        texts = [posts[post].text for post in targets]
        masked = [with_names(self._finder, posts[post].text, spans[post]) for post in targets]
        return self._models.embedder.embed(texts, masked, list(targets.values()))


def with_names(finder: MentionFinder, text: str, cashtags: list[Span]) -> list[Span]:
    """A tweet's cashtags and its mentions of the same companies by name, which SLOT masks alike."""
    if not finder.knows_names:
        return cashtags
    names = [span for symbol in {one.symbol for one in cashtags} for span in finder.name_spans(text, symbol)]
    if not names:
        return cashtags
    spans = list(cashtags)
    for name in sorted(names):
        if all(name.end <= span.start or span.end <= name.start for span in spans):
            spans.append(name)
    return sorted(spans)
