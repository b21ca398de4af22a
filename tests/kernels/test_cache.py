"""numba's cache, in new processes, on a copy of the package that holds two tiny kernels."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tickertide

CALLEE = "from tickertide.kernels.cache import njit\n@njit(cache=True, inline='always')\ndef inner():\n    return {}\n"
CALLER = """from tickertide.kernels.cache import njit
from tickertide.callee import inner
@njit(cache=True)
def outer():
    return inner()
"""
REPORT = "from tickertide.caller import outer; print(outer(), sum(outer.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "site/tickertide"
    (package / "kernels").mkdir(parents=True)
    for name in ("__init__.py", "errors.py", "kernels/__init__.py", "kernels/cache.py"):
        shutil.copy(Path(tickertide.__file__).parent / name, package / name)
    (package / "callee.py").write_text(CALLEE.format(1))
    (package / "caller.py").write_text(CALLER)
    return package


def run(package, script=REPORT, **variables):
    """The kernel's result, and whether it came from the cache."""
    env = {"HOME": str(package.parents[1] / "home"), "PYTHONDONTWRITEBYTECODE": "1", **variables}
    done = subprocess.run([sys.executable, "-c", script], cwd=package.parent, env=env, capture_output=True)
    assert not done.stderr, done.stderr.decode()
    return done.stdout.decode().strip()


def test_an_edit_to_a_callee_in_another_file_is_noticed(package):
    assert [run(package), run(package)] == ["1 0", "1 1"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert run(package) == "2 0"


def test_with_nowhere_to_write_the_kernels_still_run(package):
    for path in (package / "__pycache__", package.parents[1] / "home"):
        path.touch()  # a file in the folder's place stops root too, unlike a mode
    assert run(package) == "1 0"


def test_a_cache_that_cannot_be_written_after_all_stops_nothing(package):
    script = "import shutil, tickertide.caller; shutil.rmtree('tickertide/__pycache__'); " + REPORT
    assert run(package, script) == "1 0"


@pytest.mark.parametrize("opened", ["shared", "shared/kernels"])
def test_a_cache_that_anyone_may_write_is_not_read(package, tmp_path, opened):
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "shared")}
    assert run(package, **shared) == "1 0" and any((tmp_path / "shared/kernels").glob("*.nbc"))
    (tmp_path / opened).chmod(0o777)
    assert run(package, **shared) == "1 0"


def test_other_code_keeps_numbas_own_cache(package):
    (package.parent / "theirs.py").write_text(CALLEE.format(7).replace("tickertide.kernels.cache", "numba"))
    assert run(package, "import numba, tickertide, theirs; theirs.inner(); " + REPORT) == "1 0"
    assert any(package.parent.glob("__pycache__/theirs.inner-2.py*.nbi"))
    assert {path.name.split(".")[0] for path in package.glob("__pycache__/kernels/*")} == {"caller"}
