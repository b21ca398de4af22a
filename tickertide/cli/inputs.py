"""The options of every command that reads history from files."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from typer import Option

from tickertide.errors import InputError, RecordError
from tickertide.records import canonical_symbol
from tickertide.streams.files.inputs import DateOrder, DecimalMark, Inputs


def _paths(what: str) -> Any:
    return Option(metavar="PATH", help=f"{what}: a file or a folder tree, plain or compressed. May repeat.")


def _reading(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Reading files", **more)


def _inputs(
    tweets: Annotated[list[Path] | None, _paths("Posts")] = None,
    news: Annotated[list[Path] | None, _paths("News")] = None,
    bars: Annotated[list[Path] | None, _paths("Prices")] = None,
    timezone: Annotated[
        str | None, _reading("The zone of times that name none, such as America/New_York.", metavar="ZONE")
    ] = None,
    time_of_day: Annotated[
        datetime | None,
        _reading("When posts with only a date count as written.", metavar="HH:MM", formats=["%H:%M"]),
    ] = None,
    date_order: Annotated[
        DateOrder | None, _reading("How to read 03/04/2025, where the file does not settle it.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, _reading("The decimal mark of 1,234, where the file does not settle it.")
    ] = None,
    bars_symbol: Annotated[
        str | None, _reading("The stock of a price file that does not name one.", metavar="SYMBOL")
    ] = None,
    column: Annotated[
        list[str] | None,
        _reading("The header of a column with an unusual name. May repeat.", metavar="FIELD=HEADER"),
    ] = None,
) -> Inputs:
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError, OSError):
        raise InputError(f"--timezone {timezone}: give a name such as America/New_York or UTC") from None
    try:
        symbol = canonical_symbol(bars_symbol) if bars_symbol else None
    except RecordError as error:
        raise InputError(f"--bars-symbol: {error}") from None
    pairs = [one.partition("=") for one in column or ()]
    if not all(header for _, _, header in pairs):
        raise InputError("--column takes a field and its header, such as text=Message")
    return Inputs(
        tweets or (),
        news or (),
        bars or (),
        zone,
        time_of_day.time() if time_of_day else None,
        date_order,
        decimal,
        symbol,
        {name.strip().lower(): header for name, _, header in pairs},
    )


InputOptions = Annotated[Inputs, _inputs]
