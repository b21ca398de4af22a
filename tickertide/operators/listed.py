"""The packaged companies' symbols, by which one stage finds names and the other keeps room in a day."""

from functools import cache
from pathlib import Path

# A line for each company: its classes between spaces, the main one first.
SYMBOLS_FILE = Path(__file__).with_name("listed_symbols.txt")


def listed_companies() -> list[str]:
    return SYMBOLS_FILE.read_text().splitlines()


@cache
def listed_symbols() -> frozenset[str]:
    return frozenset(symbol for company in listed_companies() for symbol in company.split())
