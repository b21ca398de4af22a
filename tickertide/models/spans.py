"""Where a text names a stock, as the text models take it."""

from typing import NamedTuple


class Span(NamedTuple):
    """Characters `start:end` name `symbol`. An empty span is a stock that only a news item's `symbols` name."""

    start: int
    end: int
    symbol: str
