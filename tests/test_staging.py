import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.workers import COMMAND, eventually
from tickertide.staging import replacing_files, staging_folder

HOLD = """
import os, pathlib, signal, sys
from tickertide.staging import staging_folder
{before}
with staging_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half").write_text("written")
    {inside}
    print(folder, flush=True)
    sys.stdin.read()
"""


@contextmanager
def holding(parent, before="", inside=""):
    """A process in the middle of staging a file."""
    command = [sys.executable, "-c", HOLD.format(before=before, inside=inside), parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process, Path(process.stdout.readline().strip(), "half")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP], ids=lambda stop: stop.name)
def test_a_stop_signal_leaves_nothing_and_still_ends_the_process(stop, tmp_path):
    with holding(tmp_path, before=f"signal.signal({stop}, signal.SIG_DFL)") as (process, half):
        assert half.exists()
        process.send_signal(stop)
        assert process.wait(60) == -stop
    assert not list(tmp_path.iterdir())


def test_nohup_is_respected(tmp_path):
    ignore, hang_up = "signal.signal(signal.SIGHUP, signal.SIG_IGN)", "signal.raise_signal(signal.SIGHUP)"
    with holding(tmp_path, ignore, hang_up) as (_, half):
        assert half.read_text() == "written"


def test_a_forked_child_that_is_stopped_leaves_its_parents_folder(tmp_path):
    with holding(tmp_path, inside="os.wait() if os.fork() else signal.raise_signal(signal.SIGTERM)") as (
        _,
        half,
    ):
        assert half.read_text() == "written"


def test_the_next_run_removes_what_sigkill_left_and_spares_a_running_one(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    for folder in (out / "mine", elsewhere):
        folder.mkdir(parents=True)
        (folder / "kept").touch()
    (out / ".unfinished-link").symlink_to(elsewhere)
    with holding(out) as (killed, left), holding(out) as (_, in_use):
        killed.kill()
        killed.wait()
        assert left.exists()
        with staging_folder(out) as outer, staging_folder(out):
            assert outer.exists() and in_use.exists() and not left.exists()
    assert sorted(os.listdir(out)) == [".unfinished-link", "mine"]  # noqa: PTH208
    assert [one.name for one in elsewhere.iterdir()] == ["kept"]


def test_runs_that_start_together_keep_their_own_files(tmp_path):
    def run(number):
        with staging_folder(tmp_path) as folder:
            (folder / "mine").write_text(str(number))
            return int((folder / "mine").read_text())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run, range(300))) == list(range(300))
    assert not list(tmp_path.iterdir())


def test_ctrl_c_between_two_renames_cannot_mix_two_runs(tmp_path, monkeypatch):
    def replace(path, target):
        path.rename(target)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Path, "replace", replace)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt), replacing_files({1: tmp_path / "a", 2: tmp_path / "b"}):
            pass
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["a", "b"]


def test_sigterm_leaves_replays_earlier_output_and_nothing_else(invented, tmp_path):
    (tmp_path / "signals.jsonl").write_text("earlier")
    files = [part for source, path in invented.items() for part in (f"--{source}", path)]
    with subprocess.Popen([*COMMAND, "replay", *files, "--every", "1m", "--out", tmp_path]) as replay:
        eventually(lambda: list(tmp_path.glob(".unfinished-*")) or replay.poll() is not None)
        replay.terminate()
    assert replay.returncode == -signal.SIGTERM
    assert {one.name: one.is_file() and one.read_text() for one in tmp_path.iterdir()} == {
        "signals.jsonl": "earlier"
    }
