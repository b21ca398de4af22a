"""Draws the board, for a terminal or as plain lines. Whatever a record holds is shown as text."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rich.console import Group
from rich.table import Table
from rich.text import Text

from tickertide.cli.printable import printable
from tickertide.records import Opinion, Signal
from tickertide.streams.board.board import Board, Ranking

_EXCHANGE_TIME = ZoneInfo("America/New_York")
_BLOCKS = "▁▂▃▄▅▆▇"  # a full one would touch the row above
_LEVELS = ("target", "stop", "support", "resistance")
_KEYS = "rank by b buzz, s sentiment, p p_up; q quits"
_PLAIN_STOCKS, _PLAIN_OPINIONS = 20, 3


class _Column(NamedTuple):
    title: str
    width: int
    cell: Callable[[Signal], Text]
    need: int  # as the terminal narrows, the highest goes first


def sparkline(values: list[float], width: int) -> str:
    """From the lowest to the highest of them, thinned evenly to `width`."""
    if len(values) > width:
        values = [values[place * (len(values) - 1) // (width - 1)] for place in range(width)]
    low, high = min(values, default=0), max(values, default=0)
    return "".join(_BLOCKS[round(6 * (one - low) / (high - low)) if high > low else 3] for one in values)


def drawn(board: Board, by: Ranking, width: int, height: int) -> Group:
    ranked, opinions = board.ranked(by), board.opinions()
    room = height - 7  # for stocks and opinions
    stocks = ranked[: max(room - min(len(opinions), max(room // 4, 2)), 1)]
    columns = _columns(board, width)
    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(
            Text(column.title, "underline cyan" if column.title == by else ""),
            width=column.width,
            no_wrap=True,
            justify="left" if column.title in ("stock", "status") or "trend" in column.title else "right",
        )
    for signal in stocks:
        table.add_row(*(one.cell(signal) for one in columns), style="dim" * (signal.day < stocks[0].day))
    title = Text.assemble((" tickertide ", "bold reverse"), " ", (printable(board.title), "bold yellow"))
    return Group(
        _line(title, f"  {_moment(board)}"),
        _line(Text(_rates(board), "dim")),
        table,
        Text(),
        _line(Text("Top opinions", "bold")),
        *(_line(_opinion(one)) for one in opinions[: max(room - len(stocks), 0)]),
        _line(Text(f"{len(stocks)} of {len(ranked):,} stocks; {_KEYS}", "dim")),
    )


def plain_stocks(board: Board, by: Ranking) -> Iterator[str]:
    for one in board.ranked(by)[:_PLAIN_STOCKS]:
        fields = {name: getattr(one, name) for name in ("price", "p_up", "sentiment", "buzz", "buzz_z")}
        fields |= {name: _level(one, name) for name in _LEVELS}
        values = (
            f"{name}={_price(value) if name == 'price' or name in _LEVELS else f'{value:z.3f}'}"
            for name, value in fields.items()
            if value is not None
        )
        counts = f"posts={one.posts} news={one.news}"
        yield printable(f"{one.day} {one.kind} {one.symbol} {counts} {' '.join(values)} status={one.status}")


def plain_opinions(board: Board) -> Iterator[str]:
    for one in board.opinions()[:_PLAIN_OPINIONS]:
        yield printable(f"{one.day} opinion {one.rank} {one.about} {one.stance}: {one.text}")


def plain_heading(board: Board) -> str:
    return f"# {printable(board.title)}: {_moment(board)}"


def _columns(board: Board, width: int) -> list[_Column]:
    def number(field: str, form: str, middle: float | None = None) -> Callable[[Signal], Text]:
        return lambda signal: _number(getattr(signal, field), form, middle)

    def buzz_z(signal: Signal) -> Text:
        return _number(signal.buzz_z, "+z.1f" if abs(signal.buzz_z or 0) < 99 else "+.0f", None)

    def level(name: str) -> Callable[[Signal], Text]:
        return lambda signal: Text(_price(_level(signal, name)))

    def status(signal: Signal) -> Text:
        return Text(printable(signal.status), "dim" if signal.status == "ok" else "yellow")

    def stock(signal: Signal) -> Text:
        return Text.assemble((printable(signal.symbol), "bold"), ("!" * (signal.status != "ok"), "yellow"))

    spark = 11 if width < 140 else 20
    columns = [
        _Column("stock", 7, stock, 0),
        _Column("price", 8, lambda one: Text(_price(one.price)), 1),
        _Column(
            "trend", spark, lambda one: Text(sparkline(board.trail(one.symbol, "price"), spark), "cyan"), 3
        ),
        _Column("p_up", 5, number("p_up", ".3f", 0.5), 0),
        _Column("sentiment", 9, number("sentiment", "+z.2f", 0), 0),
        _Column(
            "its trend",
            12,
            lambda one: Text(sparkline(board.trail(one.symbol, "sentiment"), 12), "magenta"),
            7,
        ),
        _Column("buzz", 6, lambda one: Text(_count(one.buzz, ".1f")), 0),
        _Column("z", 5, buzz_z, 2),
        _Column("posts", 5, lambda one: Text(_count(one.posts)), 5),
        _Column("news", 4, lambda one: Text(_count(one.news)), 8),
        _Column("target", 7, level("target"), 4),
        _Column("stop", 7, level("stop"), 4),
        _Column("support", 7, level("support"), 9),
        _Column("resist", 7, level("resistance"), 9),
        _Column("status", 13, status, 6),
    ]
    for need in range(9, 0, -1):
        if sum(one.width + 1 for one in columns) - 1 > width:
            columns = [one for one in columns if one.need < need]
    return columns


def _number(value: float | None, form: str, middle: float | None) -> Text:
    if value is None:
        return Text("-", "dim")
    return Text(
        format(value, form), "" if middle in (None, value) else "green" if value > (middle or 0) else "red"
    )


def _price(value: float | None) -> str:
    return "-" if value is None else format(value, ".4f" if value < 1 else ".2f" if value < 10_000 else ".0f")


def _count(count: float, form: str = ".0f") -> str:
    return format(count, form) if count < 9999 else f"{count / 1000:.0f}k"


def _level(signal: Signal, name: str) -> float | None:
    level = signal.levels and getattr(signal.levels, name)
    return level.price if level else None


def _opinion(opinion: Opinion) -> Text:
    arrow, colour = ("▲", "green") if opinion.stance == "bullish" else ("▼", "red")
    return Text.assemble((f"{arrow} {printable(opinion.about):6} ", colour), printable(opinion.text))


def _moment(board: Board) -> str:
    newest = board.newest()
    return f"{newest.kind} {_clock(newest.time)}" if newest else "no signal yet"


def _clock(time: datetime) -> str:
    return f"{time.astimezone(_EXCHANGE_TIME):%a %Y-%m-%d %H:%M} New York"


def _rates(board: Board) -> str:
    rates = "  ".join(f"{topic} {rate:,.{int(rate < 100)}f}/s" for topic, rate in board.rates().items())
    return f"{board.unreadable:,} unreadable  {rates}" if board.unreadable else rates


def _line(*parts: Text | str) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")
