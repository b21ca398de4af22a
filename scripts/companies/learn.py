"""Refits the packaged weights that tell whether a name means its company, and whether the text is about it.

python scripts/companies/learn.py HEADLINES OTHERS...

labels/companies/README.md names the files.

Of the first file, only the headlines of 2024 are used, and none that labels/companies/check.tsv has.
"""

import argparse
import random
import re
import string
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from labels import Labelled, csv_rows, read_labels, texts_by_hash
from tickertide.operators.annotate.companies.clues import ABOUT, AROUND, CLUES, MEANING, SLOPE, WEIGHTS
from tickertide.operators.annotate.companies.directory import Directory
from tickertide.operators.annotate.companies.table import DATA, Form, Kind, Table, packaged_table
from tickertide.operators.annotate.mentions import MentionFinder

LABELS = Path(__file__).parents[2] / "labels/companies"
TAUGHT_BY = ("tuning.tsv", "doubtful.tsv", "invented.tsv")
LAST_DAY = "2024-12-31"
ROUNDS = 3  # what a text is known to name, and which shorter names are tried, depend on the weights
WEAK, RESTYLED = 0.03, 0.25  # the weights of a vendor's tag and of a copy in another letter case
LED_BY_CASHTAG = re.compile(r"\$([A-Z]+)(?: -|:) (.*)")  # a headline, with its publisher's tag
LEADING = 0.3  # the weight of such a tag: they are exact, and many are on small companies
SMALLEST = 0.02  # of the weights that are kept


def candidates(table: Table, weights: np.ndarray, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each name that the matcher weighs, and its clues."""
    finder = MentionFinder()
    finder.directory = Directory(table, weights)
    _, known, blanks = finder.spelled(texts, [()] * len(texts))
    trace = np.zeros((sum(map(len, texts)) // 2, CLUES), np.int32)
    found = finder.directory.find(texts, known, blanks, trace)
    return found, trace[: len(found)]


def fit(clues: np.ndarray, values: np.ndarray, truth: np.ndarray, counts: np.ndarray, c: float) -> np.ndarray:
    used, columns = np.unique(clues, return_inverse=True)
    rows = np.arange(0, clues.size + 1, clues.shape[1], np.int32)
    matrix = csr_array((values.ravel(), columns.ravel().astype(np.int32), rows))
    model = LogisticRegression(C=c, fit_intercept=False, solver="liblinear", random_state=0)
    weights = np.zeros(WEIGHTS, np.float32)
    weights[used] = model.fit(matrix, truth, counts).coef_[0]
    return np.where(abs(weights) < SMALLEST, 0, weights)


def fit_surroundings(table: Table, texts: Sequence[str], tags: np.ndarray) -> np.ndarray:
    """Tells the places of names that the vendor confirms from those of plain words that start other names."""
    entries = table.entries.copy()
    entries["form"][entries["kind"] == Kind.PLAIN_WORD] &= ~np.uint8(Form.IF_KNOWN)
    found, clues = candidates(table._replace(entries=entries), np.full(WEIGHTS, 0.1, np.float32), texts)
    kinds, is_tagged = entries["kind"][found["entry"]], found["company"] == tags[found["text"]]
    is_name = is_tagged & (kinds != Kind.DOUBTFUL) & (kinds != Kind.PLAIN_WORD)
    chosen = is_name | (~is_tagged & np.isin(kinds, (Kind.PLAIN_WORD, Kind.ABBREVIATION)))
    # So that the words around one much-named company, or around "AI", do not pass for all.
    _, which, times = np.unique(found["entry"][chosen], return_inverse=True, return_counts=True)
    counts, around = np.minimum(1, 60 / times[which]), clues[chosen, AROUND:MEANING]
    counts[is_name[chosen]] *= counts[~is_name[chosen]].sum() / counts[is_name[chosen]].sum()
    return fit(around, (np.bincount(around.ravel())[around] > 1).astype(float), is_name[chosen], counts, 0.5)


def by_tags(table: Table, found: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which candidates a vendor's tags speak to, and what they say.

    A headline has one tag, so a missing one says something only of a word that is seldom its company.
    """
    is_tagged = found["company"] == tags[found["text"]]
    entry = table.entries[found["entry"]]
    tagged, seen = Counter(found["entry"][is_tagged].tolist()), Counter(found["entry"].tolist())
    is_seldom = np.array(
        [seen[one] >= 8 and tagged[one] < 0.1 * seen[one] for one in found["entry"].tolist()]
    )
    is_word = np.isin(entry["kind"], (Kind.PLAIN_WORD, Kind.ABBREVIATION))
    return np.where(is_seldom & is_word, ~is_tagged, is_tagged), is_tagged


def restyled(labelled: list[Labelled]) -> list[Labelled]:
    """The same headlines in capitals and in Title Case."""
    rng, copies = random.Random(0), []
    for text, named in labelled:
        titled = " ".join(string.capwords(word) if word.islower() else word for word in text.split())
        copies += [Labelled(titled, named)] * (titled != text) + [Labelled(text.upper(), named)] * (
            rng.random() < 0.5
        )
    return copies


def learn(vendor: Path, others: Sequence[Path]) -> np.ndarray:
    table, texts = packaged_table(), texts_by_hash(others)
    tweets = list(texts.values())
    texts |= texts_by_hash([vendor])
    company_of = {symbol: company for company, its in enumerate(table.symbols) for symbol in its.split()}
    labelled = [one for name in TAUGHT_BY for one in read_labels(LABELS / name, texts)]
    apart = {one.text for one in labelled + read_labels(LABELS / "check.tsv", texts)}
    tagged = {
        text: row["ticker"]
        for text, row in csv_rows(vendor)
        if row["time"][:10] <= LAST_DAY and text not in apart
    }
    from_vendor = len(tagged)
    tagged |= {led[2]: led[1] for text in tweets if text not in apart and (led := LED_BY_CASHTAG.match(text))}
    tags = np.array([company_of.get(symbol, -1) for symbol in tagged.values()])
    examples = labelled + restyled(labelled)
    named = [{company_of.get(symbol): about for symbol, about in one.named.items()} for one in examples]

    surroundings = fit_surroundings(table, list(tagged), tags)
    weights = np.full(WEIGHTS, 0.1, np.float32)
    for _ in range(ROUNDS):
        weak, weak_clues = candidates(table, weights, list(tagged))
        usable, is_tagged = by_tags(table, weak, tags)
        found, clues = candidates(table, weights, [one.text for one in examples])
        about = [named[text].get(company) for text, company in found[["text", "company"]].tolist()]
        counts = np.where(found["text"] < len(labelled), 1, RESTYLED)

        both = np.concatenate([clues, weak_clues[usable]])
        meaning = both[:, [SLOPE, *range(MEANING, ABOUT)]]
        values = np.ones(meaning.shape)
        values[:, 0] = surroundings[both[:, AROUND:MEANING]].sum(1)
        is_named = np.array([one is not None for one in about])
        truth = np.concatenate([is_named, is_tagged[usable]])
        weights = surroundings + fit(
            meaning,
            values,
            truth,
            np.append(counts, np.where(weak["text"][usable] < from_vendor, WEAK, LEADING)),
            1.0,
        )

        _, firsts = np.unique(found[["text", "company"]], return_index=True)  # relevance is a first mention's
        firsts = firsts[is_named[firsts]]
        is_about, of_about = np.array([about[at] for at in firsts]), clues[firsts, ABOUT:]
        weights += fit(of_about, np.ones(of_about.shape), is_about, counts[firsts], 1.0)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vendor", type=Path, help="headlines with time, ticker and title")
    parser.add_argument("others", type=Path, nargs="*", help="the other files that labels refer to")
    arguments = parser.parse_args()
    weights = learn(arguments.vendor, arguments.others)
    clues = np.flatnonzero(weights).astype(np.int32)
    (DATA / "weights.safetensors").write_bytes(
        save({"clues": clues, "weights": weights[clues].astype(np.float16)})
    )
    print(f"{len(clues):,} weights")
