"""A table of results, as the terminal and the HTML report show it."""

from typing import NamedTuple

from tickertide.operators.trading_days import to_date


class Table(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        """Aligned, so that it reads as plain text too."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rows = [self.header, ["-" * width for width in widths], *self.rows]
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
        return "\n".join([f"## {self.title}", "", self.note, "", *lines, ""])


def period(first: int, last: int) -> str:
    return f"{to_date(int(first))} to {to_date(int(last))}"
