"""Reads tweets and news as plain text to distil on, and picks a varied sample of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, time
from pathlib import Path

from tickertide.errors import InputError
from tickertide.models.tagger.passages import Passage
from tickertide.operators import decoding
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.records import Source
from tickertide.streams.files.checking import File, check_files
from tickertide.streams.files.documents import find_documents
from tickertide.streams.files.inputs import Inputs
from tickertide.training.tagger.examples import as_post, fingerprint, in_test_fifth
from tickertide.training.tagger.labelled_sets import LabelledSet

_ANY_TIME = Inputs(timezone=UTC, time_of_day=time(12), date_order="mdy")  # only the text matters here
_BLANKS = re.compile(r"\d+|\$[A-Za-z]+")
_LONGEST = 300  # characters


def read_records(paths: Sequence[Path], source: Source) -> Iterator[decoding.Post]:
    """The first record with each text. Those that `replay` would reject are left out."""
    seen: set[str] = set()
    with ExitStack() as stack:
        files = [File(document, source, _ANY_TIME) for document in find_documents(paths, stack)]
        for checked in check_files(files, processes=1):
            for _, _, posted, _, raw, _ in checked.rows:
                record = decoding.decode(source, raw, posted)
                if isinstance(record, decoding.Post) and record.text not in seen:
                    seen.add(record.text)
                    yield record
    if paths and not seen:
        raise InputError(f"--{source} {paths[0]} holds no usable record: `tickertide replay` says why")


def read_posts(paths: Sequence[Path], source: Source, finder: MentionFinder) -> Iterator[Passage]:
    for record in read_records(paths, source):
        text = record.text
        yield as_post(
            text, finder.in_news(text, record.symbols) if source == "news" else finder.in_tweet(text)
        )


def fresh_posts(
    posts: Iterable[Passage], sets: Sequence[LabelledSet], held_out: bool = False
) -> list[Passage]:
    """In a fixed random order, with no labelled set's text, and one post only of a bot that varies tickers and numbers.

    A fifth of all texts is never taught, and `held_out` draws from that fifth instead.
    """
    known = {fingerprint(e.post.text) for one in sets for e in one.train + one.tuning + one.test}
    distinct: dict[int, Passage] = {}
    for post in posts:
        if len(post.text) <= _LONGEST and fingerprint(post.text) not in known:
            distinct.setdefault(fingerprint(_BLANKS.sub("", post.text)), post)
    ordered = (distinct[key] for key in sorted(distinct))
    # Long ticker lists are common and all alike.
    varied = (post for post in ordered if len(post.spans) <= 4 or fingerprint(post.text) % 7 == 0)
    return [post for post in varied if in_test_fifth(post.text) == held_out]
