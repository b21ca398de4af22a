"""Joins label files, which hold no text, to the public headlines that they are about."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from tickertide.streams.files.documents import Document

TEXT_COLUMNS = ("title", "text", "headline")


class Labelled(NamedTuple):
    """`named` says of each company whether the text is about it. See labels/companies/README.md."""

    text: str
    named: dict[str, bool]


def csv_rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's text, and the row."""
    with Document(str(path), path).open() as file:
        for row in csv.DictReader(io.TextIOWrapper(file, "utf-8", newline="")):  # type: ignore[type-var]
            yield next(row[column] for column in TEXT_COLUMNS if column in row), row


def texts_by_hash(paths: Iterable[Path]) -> dict[str, str]:
    return {xxh3_64_hexdigest(text.encode()): text for path in paths for text, _ in csv_rows(path)}


def read_labels(path: Path, texts: dict[str, str]) -> list[Labelled]:
    """Lines of a hash, a tab and symbols. A file of invented texts has them in place of the hashes."""
    labelled = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        key, _, symbols = line.partition("\t")
        if " " not in key and key not in texts:
            raise SystemExit(f"{path}:{number}: none of the headlines has the hash {key}")
        named = {one.removeprefix("~"): not one.startswith("~") for one in symbols.split() if one != "-"}
        labelled.append(Labelled(texts.get(key, key), named))
    return labelled
