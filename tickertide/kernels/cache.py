"""numba's disk cache for this package's kernels, through its private API.

numba's own looks for changes in one file only, raises where it cannot write, and unpickles from any folder.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, config
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]


@cache
def _folder() -> Path | None:
    """The first private place that can be written, or else one that can be read, as in a read-only image."""
    places = (vars(config)["CACHE_DIR"], _PACKAGE / "__pycache__", user_cache_dir("tickertide"))
    usable = []
    for folder in (Path(place, "kernels").resolve() for place in places if place and str(place)[0] != "~"):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.name != "posix" or all(_private(one, one != folder) for one in (folder, *folder.parents)):
                if os.access(folder, os.W_OK):
                    return folder
                usable.append(folder)
    return next(iter(usable), None)


def _private(folder: Path, above: bool) -> bool:
    """In a sticky folder such as /tmp, others can add files, but not replace a folder of ours."""
    found = folder.stat()
    shut = not found.st_mode & stat.S_IWOTH or (above and bool(found.st_mode & stat.S_ISVTX))
    return shut and found.st_uid in (0, os.geteuid())


@cache
def _digest(path: Path) -> str:
    """Of a module and all that it imports from the package, since callees and constants are compiled in."""
    sources, waiting = {}, [path]
    while waiting:
        if (one := waiting.pop()) not in sources:
            sources[one] = one.read_bytes()
            for name in re.findall(rb"^(?:from|import) tickertide\b([\w.]*)", sources[one], re.MULTILINE):
                module = _PACKAGE.joinpath(*name.decode().split("."))
                waiting += sorted(module.glob("*.py")) if module.is_dir() else [module.with_suffix(".py")]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]


class _Locator(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        return str(_folder())

    def ensure_cache_path(self) -> None:
        pass

    def get_source_stamp(self) -> str:
        return _digest(Path(self._py_file))

    def get_disambiguator(self) -> str:
        """It is in the files' names, so a write that stops halfway revives no old code."""
        return f"{self._lineno}-{self.get_source_stamp()}"


class _Impl(caching.CompileResultCacheImpl):
    _locator_classes: Any = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Impl

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)


def njit(*, cache: bool = False, **options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, with this cache."""

    def compiled(function: Any) -> Any:
        kernel = numba.njit(**options)(function)  # noqa: TID251
        if cache and _folder() and not config.DISABLE_JIT:  # type: ignore[attr-defined]
            kernel._cache = _Cache(function)
        return kernel

    return compiled
