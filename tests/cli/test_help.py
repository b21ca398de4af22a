import shlex
import subprocess
import sys

import pytest
import typer

from tickertide.cli.main import app


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield pytest.param(" ".join((*path, name)), command, id=" ".join((*path, name)))


@pytest.mark.parametrize(("name", "command"), list(commands(typer.main.get_command(app))))
def test_every_command_has_an_example_with_its_own_options(name, command):
    example = command.help.partition(f"tickertide {name}")
    assert example[1]
    options = {one for parameter in command.params for one in (*parameter.opts, *parameter.secondary_opts)}
    assert {word for word in shlex.split(example[2]) if word.startswith("--")} <= options


def test_help_loads_no_heavy_library():
    run = [sys.executable, "-X", "importtime", "-m", "tickertide", "demo", "--help"]
    imports = subprocess.run(run, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "typer" in loaded
    assert not loaded & {
        "aiohttp",
        "aiokafka",
        "faust",
        "numba",
        "numpy",
        "pandas",
        "polars",
        "pydantic",
        "rich",
        "torch",
    }
