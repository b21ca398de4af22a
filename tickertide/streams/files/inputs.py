"""Which files to read, and the answers to what they leave open. Light to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time, tzinfo
from pathlib import Path
from typing import Literal

from tickertide.errors import RecordError

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Inputs:
    """A path is a file or a folder tree. `columns` maps a field to its header, where that is unusual."""

    tweets: Sequence[Path] = ()
    news: Sequence[Path] = ()
    bars: Sequence[Path] = ()
    timezone: tzinfo | None = None
    time_of_day: time | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    symbol: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


class Ambiguous(RecordError):
    """A value has several readings. The message names the option that picks one."""
