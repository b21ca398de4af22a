"""Dates and times as files spell them. What a file leaves open is asked for, never guessed."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

from tickertide.errors import RecordError
from tickertide.streams.files.inputs import Ambiguous, DateOrder, Inputs

NEW_YORK = ZoneInfo("America/New_York")

_MONTHS = {
    name: f"{number:02}"
    for number, name in enumerate(
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], 1
    )
}
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "PST": -8, "PDT": -7}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_NUMBER = re.compile(r"(\d+)(?:[.,](\d*))?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)(.*)", re.ASCII)
_SHORT_FIRST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)(.*)", re.ASCII)
_ZONE_NAME = re.compile(r"(.*?)[ \[]([A-Z][a-z]+(?:/\w+)+|US/\w+)\]?")


class Times:
    """Reads the times of one file. `column` yields them all, should the day-month order need settling."""

    def __init__(self, inputs: Inputs, column: Callable[[], Iterable[str]] | None = None) -> None:
        self._inputs = inputs
        self._column = column

    def instant(self, written: str) -> datetime:
        """A time with its zone."""
        time = self.parse(written)
        if not isinstance(time, datetime):
            if self._inputs.time_of_day is None:
                raise Ambiguous(
                    f"time {written!r} has no time of day: set --time-of-day; 23:59 rules out look-ahead"
                )
            return datetime.combine(time, self._inputs.time_of_day, self._inputs.timezone or NEW_YORK)
        if time.tzinfo:
            return time
        if self._inputs.timezone is None:
            raise Ambiguous(f"time {written!r} has no zone: set --timezone, such as America/New_York or UTC")
        return time.replace(tzinfo=self._inputs.timezone)

    def parse(self, written: str) -> date | datetime:
        """A date, or a time with or without a zone, as written."""
        text = written.strip()
        if not text:
            raise RecordError("time is missing")
        try:
            if len(text) == 30 and text[19:26] == " +0000 " and text[4:7] in _MONTHS:  # Twitter's v1.1
                return datetime.fromisoformat(f"{text[26:]}-{_MONTHS[text[4:7]]}-{text[8:10]}T{text[11:19]}Z")
            if len(text) > 80:
                raise ValueError(text)
            if text[4:5] == "-" and text[13:14] != ".":
                try:
                    return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
                except ValueError:
                    pass
            return self._unusual(text)
        except (ValueError, OverflowError, KeyError, OSError):
            pass
        raise RecordError(f"time {text[:40]!r} is not a date or a time")

    def _unusual(self, text: str) -> date | datetime:
        if found := _NUMBER.fullmatch(text):
            return _from_number(found[1], found[2] or "0")
        if found := _YEAR_FIRST.fullmatch(text):
            day = date(int(found[1]), int(found[2]), int(found[3]))
        elif found := _SHORT_FIRST.fullmatch(text):
            if self._order is None:
                raise Ambiguous(
                    f"the order of day and month in {text!r} is open: set --date-order dmy or mdy"
                )
            day = _in_order(self._order, found[1], found[2], found[3])
        elif found := re.fullmatch(r"(\d{4})(\d\d)(\d\d)([T ;,].*)", text):
            day = date(int(found[1]), int(found[2]), int(found[3]))
        elif re.search(r"(?i)" + "|".join(_MONTHS), text):
            return _spelled_out(text)
        else:
            raise ValueError(text)
        clock = re.sub(r"^(\d\d?)\.(\d\d)", r"\1:\2", found[4].lstrip("T ;,"))  # 10.30 is 10:30
        if not clock:
            return day
        with suppress(ValueError):
            return datetime.fromisoformat(f"{day}T{clock}")
        return _spelled_out(f"{day} {clock}")

    @cached_property
    def _order(self) -> DateOrder | None:
        """The one order in which all of the file's dates exist, or else the option's."""
        orders = set(get_args(DateOrder))
        for text in self._column() if self._column else ():
            if found := _SHORT_FIRST.match(text.strip()):
                orders &= _possible_orders(found[1], found[2], found[3]) or orders
        if self._inputs.date_order in orders:
            return self._inputs.date_order
        return orders.pop() if len(orders) == 1 else self._inputs.date_order


def _in_order(order: DateOrder, *parts: str) -> date:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
    return date(century + int(year), int(month), int(day))


@lru_cache(4096)
def _possible_orders(*parts: str) -> frozenset[DateOrder]:
    possible = set()
    for order in get_args(DateOrder):
        with suppress(ValueError):
            if _in_order(order, *parts).year <= datetime.now(UTC).year:
                possible.add(order)
    return frozenset(possible)


def _from_number(whole: str, fraction: str) -> date | datetime:
    """Plausible times in each notation have different numbers of digits."""
    digits = len(whole)
    if digits == 5 and "25569" <= whole < "60000":  # days, as spreadsheets count them
        day = _SPREADSHEET_EPOCH + timedelta(int(whole))
        seconds = round(float(f"0.{fraction}") * 86_400)
        return datetime.combine(day, datetime.min.time()) + timedelta(seconds=seconds) if seconds else day
    if digits == 8:
        return date.fromisoformat(whole)
    if digits in (12, 14) and whole[:2] in ("19", "20"):
        return datetime.fromisoformat(f"{whole[:8]}T{whole[8:]}")
    if 9 <= digits <= 19 and digits % 3 != 2:  # Unix seconds, milli-, micro- or nanoseconds
        return _EPOCH + timedelta(microseconds=int((whole + fraction + "000000")[: digits % 3 + 15]))
    raise ValueError(whole)


@lru_cache(4096)
def _spelled_out(text: str) -> date | datetime:
    from dateutil import parser

    zone = None
    if named := _ZONE_NAME.fullmatch(text):
        text, zone = named[1], ZoneInfo(named[2])
    text = re.sub(r"(GMT|UTC)(?=[+-])| \(.*\)$", "", text)  # dateutil would turn the sign of GMT-5 around
    # What the text leaves out comes from the default, so two defaults show what that is.
    first, second = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))  # noqa: DTZ001
    )
    if first.date() != second.date():
        raise ValueError(text)
    if first.hour != second.hour:
        return first.date()
    return first.replace(tzinfo=zone) if zone else first


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Other abbreviations, such as CST or IST, mean several zones, so they count as none."""
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name in _OFFSETS:
        return timezone(timedelta(hours=_OFFSETS[name]))
    return NEW_YORK if name == "ET" else None
