"""A real-time stock signal engine. `Engine` runs it in process; see docs/python.md."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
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


class _AfterNumba:
    """Sets the kernels' cache up as soon as numba is imported, whichever module comes first."""

    def find_spec(self, name: str, *_: Any) -> Any:
        spec: Any = PathFinder.find_spec(name) if name == "numba" else None
        if spec:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda numba: run(numba) or import_module("tickertide.kernels.cache")
        return spec


if "numba" in sys.modules:
    import_module("tickertide.kernels.cache")
else:
    sys.meta_path.insert(0, _AfterNumba())
