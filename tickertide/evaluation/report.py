"""An evaluation's results, as text and as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from tickertide.evaluation.plots import Plot
from tickertide.evaluation.tables import Table

_PAGE = Path(__file__).with_name("report.html")


class Report(NamedTuple):
    """`plots` are drawn only for the page."""

    title: str
    summary: list[str]
    tables: list[Table]
    plots: Sequence[Callable[[], Plot]] = ()

    def markdown(self) -> str:
        return "\n".join([f"# {self.title}", "", *self.summary, "", *(one.markdown() for one in self.tables)])

    def html(self) -> str:
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        environment.filters["base64"] = lambda data: b64encode(data).decode()
        page = environment.from_string(_PAGE.read_text(encoding="utf-8"))
        return page.render(report=self, plots=[draw() for draw in self.plots])
