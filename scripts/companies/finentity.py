"""Scores FinEntity's names that carry a US code, with every code removed.

python scripts/companies/finentity.py FinEntity.json
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from score import share

from tickertide.operators.annotate.mentions import MentionFinder

CODE = re.compile(r"\s*[(<]\s*[.\w]+[.=]\w*\s*[)>]")
US_CODE = re.compile(r"[^(<]{0,12}?[(<]\s*([A-Z]+)([a-z]?)\.(?:N|O|OQ|A|K|P)\s*[)>]")  # Reuters': "BRKa.N"


def main(path: Path) -> None:
    finder, outcomes = MentionFinder(), Counter[str]()
    company_of = finder.directory.company_of
    for passage in json.loads(path.read_text()):
        text = passage["content"]
        spans = finder.in_news(CODE.sub(lambda code: " " * len(code[0]), text), ())
        for name in passage["annotations"]:
            if code := US_CODE.match(text, name["end"]):
                company = company_of.get(code[1] + (f".{code[2].upper()}" if code[2] else ""))
                found = {
                    company_of.get(one.symbol)
                    for one in spans
                    if one.start < name["end"] and name["start"] < one.end
                }
                outcomes[
                    "unlisted"
                    if company is None
                    else "right"
                    if company in found
                    else "wrong"
                    if found
                    else "missed"
                ] += 1
    listed = outcomes.total() - outcomes["unlisted"]
    print(f"{outcomes.total()} names, of which {outcomes['unlisted']} have a code that is not on the list")
    print("right, of those on the list ", share(outcomes["right"], listed))
    print("right, of those with a stock", share(outcomes["right"], listed - outcomes["missed"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
