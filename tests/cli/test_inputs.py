from datetime import time
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import typer

from tickertide.cli.inputs import InputOptions
from tickertide.cli.options import expand_groups
from tickertide.errors import InputError
from tickertide.streams.files.inputs import Inputs


def parse(line):
    parsed = []

    def command(inputs: InputOptions):
        parsed.append(inputs)

    app = typer.Typer()
    app.command()(expand_groups(command))
    typer.main.get_command(app).main(line.split(), standalone_mode=False)
    return parsed[0]


def test_options_become_inputs():
    line = "--bars a --bars b --timezone UTC --time-of-day 23:59 --date-order dmy --decimal comma"
    assert parse(f"{line} --bars-symbol brk-b --column Close=Schluss") == Inputs(
        bars=[Path("a"), Path("b")],
        timezone=ZoneInfo("UTC"),
        time_of_day=time(23, 59),
        date_order="dmy",
        decimal="comma",
        symbol="BRK.B",
        columns={"close": "Schluss"},
    )


@pytest.mark.parametrize(
    "line", ["--timezone Mars/Base", "--timezone America", "--bars-symbol A,B", "--column x"]
)
def test_a_bad_value_names_its_option(line):
    with pytest.raises(InputError, match=line.split()[0]):
        parse(line)
