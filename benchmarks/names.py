"""How long finding names takes a headline, and what it adds to start-up: python benchmarks/names.py HEADLINES.csv

The file has a `title` column, as sp500_news does. Times are of the CPU, on one core.
"""

import csv
import subprocess
import sys
import time
from itertools import islice
from statistics import median

from xopen import xopen

from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.streams.runtime import spare_the_collector

HEADLINES, ROUNDS = 40_000, 7
# The tagger has numba loaded by then in every command that annotates.
START_UP = """
import time
from tickertide.models.folder import open_model
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.operators.annotate.tagging import Tagging
Tagging(open_model())(["warm"], [[]])
start = time.process_time()
MentionFinder().in_news("Pfizer cuts guidance", ())
print(time.process_time() - start)
"""


def microseconds(
    finder: MentionFinder, texts: list[str], symbols: list[tuple[str, ...]], batch: int
) -> float:
    start = time.process_time()
    for at in range(0, len(texts), batch):
        finder.in_texts(texts[at : at + batch], symbols[at : at + batch])
    return (time.process_time() - start) / len(texts) * 1e6


def main(path: str) -> None:
    with xopen(path) as file:
        rows = list(islice(csv.DictReader(file), HEADLINES))
    texts, finder = [row["title"] for row in rows], MentionFinder()
    finder.in_news("", ())
    spare_the_collector()  # as replay and the worker do
    tags = [(row["ticker"],) if "ticker" in row else () for row in rows]
    print(
        f"{len(texts):,} headlines, {len(finder.directory.symbols):,} companies; the median of {ROUNDS} rounds"
    )
    for label, symbols, batch in (
        ("in batches of 1,000", [()] * len(texts), 1000),
        ("the same with a vendor's tag", tags, 1000),
        ("one at a time", [()] * len(texts), 1),
    ):
        each = median(microseconds(finder, texts, symbols, batch) for _ in range(ROUNDS))
        print(f"{label}: {each:.1f} µs a headline")
    starts = [float(subprocess.check_output([sys.executable, "-c", START_UP])) for _ in range(3)]
    print(f"start-up: {median(starts):.3f} s")


if __name__ == "__main__":
    main(sys.argv[1])
