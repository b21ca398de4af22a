"""Posts in, annotations out, in order: the annotator's text half, with no market."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tickertide import limits
from tickertide.errors import RecordError
from tickertide.models.folder import open_model
from tickertide.operators.annotate.annotation import annotate
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging
from tickertide.operators.decoding import Post, decode, too_large
from tickertide.records import Annotation, Reject, Source, reject
from tickertide.settings import EngineSettings
from tickertide.streams.files.documents import Document
from tickertide.streams.files.posts import post_record
from tickertide.streams.runtime import choose_device, limit_threads

_READ_BYTES = 1 << 19


@contextmanager
def open_lines(path: Path | None) -> Iterator[tuple[str, Any]]:
    """A name for rejects' origins, and the bytes. No path, or "-", is standard input."""
    if path is None or str(path) == "-":
        yield "stdin", sys.stdin.buffer
    else:
        with Document(str(path), path).open() as file:
            yield str(path), file


def tag_lines(
    file: io.BufferedIOBase, name: str, source: Source, settings: EngineSettings
) -> Iterator[tuple[list[Annotation], list[Reject]]]:
    """Yields as soon as input is there, so that it answers line by line on a pipe."""
    finder = MentionFinder.of(settings)
    tagging = Tagging(open_model(settings.model), choose_device(settings.device))
    limit_threads(settings.threads)
    number = 0
    for lines in _available_lines(file):
        posts: dict[int, Post] = {}
        errors: dict[int, RecordError] = {}
        now = time.time_ns() // 1000
        for index, line in enumerate(lines):
            try:
                if len(line) > limits.FILE_ITEM_BYTES:
                    raise too_large()
                if line.strip() and isinstance(post := decode(source, post_record(line, source), now), Post):
                    posts[index] = post
            except RecordError as error:
                errors[index] = error
        tagged = dict(zip(posts, annotate(list(posts.values()), finder, tagging).annotations, strict=True))
        errors |= {index: one for index, one in tagged.items() if isinstance(one, RecordError)}
        yield (
            [one for one in tagged.values() if isinstance(one, Annotation)],
            [reject(f"{name}:{number + index + 1}", errors[index], lines[index]) for index in sorted(errors)],
        )
        number += len(lines)


def _available_lines(file: io.BufferedIOBase) -> Iterator[list[bytes]]:
    rest = b""
    while data := file.read1(_READ_BYTES):
        *lines, rest = (rest + data).removeprefix(b"\xef\xbb\xbf").split(b"\n")
        rest = rest[: limits.FILE_ITEM_BYTES + 1]  # past the limit, the rest of a line need not be held
        yield lines
    yield [rest]
