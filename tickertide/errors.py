"""Errors that the user can mend. The command line prints them as one line, with no traceback."""

from datetime import date
from typing import Literal

Cause = Literal["future", "limit", "json", "invalid", "fault"]


class TickertideError(Exception):
    """The message names the cause and the mend."""


class RecordError(TickertideError):
    """One record is unusable. It becomes a reject and the run goes on."""

    def __init__(self, message: str, cause: Cause = "invalid") -> None:
        super().__init__(message)
        self.cause = cause


class NoTradingError(RecordError):
    """A daily bar is dated on a day when the exchange was shut."""

    def __init__(self, message: str, day: date | None = None) -> None:
        super().__init__(message)
        self.day = day


class InputError(TickertideError):
    """A file, folder or setting is unusable."""


class ModelError(TickertideError):
    """A model folder is missing, damaged or of a newer format."""


class StateError(TickertideError):
    """A snapshot or journal record is damaged, newer, or belongs to another model."""


class DamagedError(StateError):
    """Stored bytes are not what was written, so another copy may serve."""


class BrokerError(TickertideError):
    """Kafka cannot be reached or refuses a request. `code` is Kafka's own, if it gave one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code
