"""A real-time stock signal engine. `Engine` runs it in process; see docs/python.md."""

from typing import TYPE_CHECKING, Any

from tickertide.errors import TickertideError

if TYPE_CHECKING:
    from tickertide.streams.engine import Engine

__all__ = ["Engine", "TickertideError"]


def __getattr__(name: str) -> Any:
    if name != "Engine":
        raise AttributeError(f"module 'tickertide' has no attribute {name!r}")
    from tickertide.streams.engine import Engine  # loads numba, which `--help` should not wait for

    return Engine
