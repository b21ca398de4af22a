"""Scores the finding of companies against labels, with default settings and no vendor's tags.

python scripts/companies/score.py labels/companies/check.tsv headlines.csv.xz [--errors]

The labels give main shares, and leave out companies that are not on the SEC's list. So another class counts
as its company, and a cashtag or listing that is not on the list is counted apart.
"""

import argparse
from pathlib import Path

from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from labels import Labelled, read_labels, texts_by_hash
from tickertide.operators.annotate.mentions import RELEVANT, MentionFinder


def share(hits: int, total: int) -> str:
    if not total:
        return "none"
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits / total:.3f} ({hits:,} of {total:,}; 95% interval {low:.3f} to {high:.3f})"


def score(labelled: list[Labelled], show_errors: bool) -> None:
    finder, pairs, extra, missed, unlisted = MentionFinder(), [], 0, 0, 0
    directory = finder.directory
    main = {symbol: directory.symbols[company] for symbol, company in directory.company_of.items()}
    mentions = finder.in_texts([one.text for one in labelled], [()] * len(labelled))
    for (text, labels), its in zip(labelled, mentions, strict=True):
        named = {main.get(symbol, symbol): about for symbol, about in labels.items()}
        found = {main.get(span.symbol, span.symbol): its.relevance.get(span.symbol, 1) for span in its.spans}
        apart = {symbol for symbol in found if symbol not in main and symbol not in named}
        right, wrong, lost = found.keys() & named, found.keys() - named - apart, named.keys() - found
        pairs += [(named[symbol], found[symbol]) for symbol in right]
        extra, missed, unlisted = extra + len(wrong), missed + len(lost), unlisted + len(apart)
        misjudged = [f"{one}={found[one]}" for one in right if named[one] != (found[one] >= RELEVANT)]
        if show_errors and (
            errors := [*(f"+{one}" for one in wrong), *(f"-{one}" for one in lost), *misjudged]
        ):
            print(*sorted(errors), "\t", text)
    print(f"{len(labelled):,} headlines")
    print("precision", share(len(pairs), len(pairs) + extra))
    print("recall   ", share(len(pairs), len(pairs) + missed))
    print(
        "precision, with spelled symbols off the list as errors",
        share(len(pairs), len(pairs) + extra + unlisted),
    )
    passing = [relevance < RELEVANT for about, relevance in pairs if not about]
    subjects = [relevance >= RELEVANT for about, relevance in pairs if about]
    print(f"named in passing, and under {RELEVANT}", share(sum(passing), len(passing)))
    print(f"subjects, and at least {RELEVANT}    ", share(sum(subjects), len(subjects)))
    if passing and subjects:
        print(f"relevance's ROC AUC {roc_auc_score(*zip(*pairs, strict=True)):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("headlines", type=Path, nargs="*", help="CSV files with a title or text column")
    parser.add_argument("--errors", action="store_true", help="print each: + extra, - missed, = relevance")
    arguments = parser.parse_args()
    score(read_labels(arguments.labels, texts_by_hash(arguments.headlines)), arguments.errors)
