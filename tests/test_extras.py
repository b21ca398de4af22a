"""A plain install, played by hiding the extras' libraries, and what `./dev` installs."""

import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tickertide.cli.main import app
from tickertide.errors import InputError
from tickertide.extras import EXTRAS
from tickertide.models.folder import open_model
from tickertide.models.folder_writing import writing_part
from tickertide.streams import runtime

ROOT = Path(__file__).parents[1]
HIDDEN = dict.fromkeys(("scipy", *EXTRAS["train"], *EXTRAS["gpu"]))


@pytest.fixture
def plain(monkeypatch):
    for name in HIDDEN:
        monkeypatch.setitem(sys.modules, name, None)
    runtime.choose_device.cache_clear()
    yield
    runtime.choose_device.cache_clear()


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train slot --tweets none --out out", "train"),
        ("train opinions --tweets none --out out", "train"),
        ("train sentiment --data none --out out", "train"),
        ("train numerals --data none --out out", "train"),
        ("train tagger --data none --out out", "train"),
        ("evaluate tagger --data none --tweets none", "train"),
        ("evaluate direction --tweets none", "train"),
        ("evaluate direction --tweets none --no-baselines --report r.html", "train"),
        ("evaluate signals none --bars none --report r.html", "train"),
        ("replay --tweets none --out out --device cuda", "gpu"),
    ],
)
def test_a_command_names_its_extra_before_it_reads_anything(plain, command, extra):
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        typer.main.get_command(app)(command.split(), standalone_mode=False)


def test_a_full_size_model_names_its_extra(plain, tmp_path):
    with pytest.raises(InputError, match=r"full-size model.*\[train\]"):
        with writing_part(tmp_path, "sentiment", None) as part:
            (part / "weights").touch()
        open_model(tmp_path)


def test_auto_with_a_driver_and_no_torch_takes_the_cpu_and_says_so_once(plain, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "_has_driver", lambda: True)
    with caplog.at_level(logging.WARNING):
        assert [runtime.choose_device("auto") for _ in range(2)] == ["cpu", "cpu"]
    [message] = caplog.messages
    assert "running on the CPU" in message and "[gpu]" in message


def test_all_but_training_imports_without_the_extras():
    script = f"""
import pkgutil, sys, tickertide
sys.modules.update({HIDDEN})
for package in ("cli", "streams", "operators", "evaluation"):
    for one in pkgutil.walk_packages([f"{{tickertide.__path__[0]}}/{{package}}"], f"tickertide.{{package}}."):
        if not one.name.endswith("direction_baselines"):
            __import__(one.name)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_a_process_that_used_triton_ends_with_no_leak_warnings():
    pytest.importorskip("triton")
    script = "import triton; from tickertide.streams import runtime; runtime.spare_the_collector()"
    assert not subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=ROOT).stderr


def test_dev_installs_what_a_command_needs_and_never_goes_back(tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, body in (("uv", 'echo "${@: -1}" >>installs'), ("tickertide", ""), ("pytest", "")):
        (tmp_path / ".venv/bin" / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    for name in ("dev", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    demo, train, cuda = "tickertide demo", "tickertide train slot", "tickertide demo --device cuda"
    for command in (demo, demo, train, demo, cuda, train, "pytest", demo, train, cuda, "pytest"):
        subprocess.run(
            ["./dev", *command.split()], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True
        )
    installs = (tmp_path / "installs").read_text().replace(str(tmp_path), ".")
    assert installs.split() == [".", ".[train]", ".[train,gpu]", ".[dev]"]
