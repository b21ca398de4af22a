import io
import re
from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from tickertide.cli.board import drawn, plain_opinions, plain_stocks, sparkline
from tickertide.records import Level, Levels, Opinion, Signal
from tickertide.streams.board.board import Board
from tickertide.streams.engine import Engine

NOON = datetime(2025, 3, 4, 17, tzinfo=UTC)
BLANK = Signal(*[None] * len(Signal.__struct_fields__))


def signal(symbol, minutes=0, **fields):
    plain = {"kind": "live", "day": NOON.date(), "status": "ok", "posts": 1, "news": 0, "buzz": 1.0}
    return replace(BLANK, symbol=symbol, time=NOON + timedelta(minutes=minutes), **plain | fields)


def opinion(tag, rank):
    post = {"post_id": "1", "post_time": NOON, "source": "tweets", "text": f"{tag}{rank}", "about": "A"}
    when = {"id": f"m:2025-03-04:{tag}:*:{rank}", "kind": "live", "day": NOON.date(), "time": NOON}
    return Opinion(**post, **when, symbol=None, rank=rank, stance="bullish", quality=0.5, group=0)


def board_of(*records):
    board = Board("test")
    board.add(records)
    return board


def on_screen(board, width=80, height=24):
    """What a colour terminal is sent, less the board's own colours."""
    console = Console(file=io.StringIO(), width=width, height=height, force_terminal=True)
    console.print(drawn(board, "buzz", width, height))
    return re.sub(r"\x1b\[[\d;]*m", "", console.file.getvalue())


def test_post_full_of_escape_codes_and_markup_shows_as_plain_text():
    attack = "\x1b[31m\x1b]0;owned\x07\x9b2J\u202e[red]x[/red][/oops] :smile: <b>\r\nforged"
    text = f"$ACME is a great buy, very bullish, earnings beat estimates and demand is soaring {attack}"
    engine = Engine()
    engine.feed(tweets=[{"id": 1, "time": NOON, "text": text}])
    closed = engine.close(NOON.date())
    board = board_of(*closed.signals, *closed.opinions, signal("\x1b[2J", status="[/]\x1b[5m"))
    spelled = r"\x1b[31m\x1b]0;owned\x07\x9b2J\u202e[red]x[/red][/oops] :smile: <b> forged"
    for lines in (on_screen(board, 220).split("\n"), [*plain_stocks(board, "buzz"), *plain_opinions(board)]):
        assert all(line.isprintable() for line in lines)
        assert any(line.endswith(spelled) for line in lines)
        assert any(r"[/]\x1b[5m" in line for line in lines)


@pytest.mark.parametrize(("by", "order"), [("buzz", "ABCZ"), ("sentiment", "BACZ"), ("p_up", "CBAZ")])
def test_stocks_are_ranked_with_unknown_values_and_earlier_days_last(by, order):
    board = board_of(
        signal("Z", buzz=99, sentiment=1, p_up=0.9, day=date(2025, 3, 3)),
        signal("C", buzz=1, sentiment=None, p_up=0.6),
        signal("B", buzz=2, sentiment=0.1, p_up=0.4),
        signal("A", buzz=3, sentiment=-0.5, p_up=None),
    )
    assert "".join(one.symbol for one in board.ranked(by)) == order


def test_repeated_or_older_signal_never_replaces_a_newer():
    board = board_of(signal("A", 240, kind="close", price=3), signal("A", 240, price=2), signal("B", price=5))
    board.add([signal("B", price=6)])
    board.add([signal("B", price=4), signal("B", -10, price=1)], older=True)
    assert (board.signals["A"].price, board.signals["B"].price) == (3, 6)
    assert board.trail("B", "price") == [1, 6]


def test_new_list_of_opinions_replaces_the_last_whole():
    board = board_of(*(opinion("old", rank) for rank in (1, 2, 3)), opinion("new", 2))
    board.add([opinion("new", 1), opinion("old", 3)], older=True)
    assert [one.text for one in board.opinions()] == ["new1", "new2"]


@pytest.mark.parametrize(("width", "height"), [(40, 12), (80, 24), (120, 30), (200, 60)])
def test_board_fits_the_terminal_and_cuts_no_number(width, height):
    levels = Levels("traded", *[Level(9876.54, 2)] * 4)
    wide = {"price": 712_345.0, "p_up": 0.512, "sentiment": -0.25, "buzz": 123_456.7, "buzz_z": 1234.5}
    stocks = (signal(f"S{number}", posts=1_234_567, levels=levels, **wide) for number in range(100))
    lines = on_screen(
        board_of(*stocks, *(opinion("o", rank) for rank in range(10))), width, height
    ).splitlines()
    assert len(lines) <= height and max(map(cell_len, lines)) <= width
    assert {"S0", "712345", "0.512", "-0.25", "123k"} <= set(lines[3].split()) and "…" not in lines[3]
    assert ("9876.54" in lines[3]) == (width >= 80)


def test_sparkline_keeps_both_ends():
    assert sparkline(list(range(100)), 7) == "▁▂▃▄▅▆▇"
    assert (sparkline([], 8), sparkline([2, 2], 8)) == ("", "▄▄")
