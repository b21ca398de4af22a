import json
import os
import subprocess

import pytest

from tests.workers import COMMAND, tickertide
from tickertide.errors import InputError
from tickertide.streams.files.watchlist import read_watchlist

POST = {"id": "1", "time": "2025-03-04T15:00:02Z", "text": "$ACME to 48"}


def one_line(*arguments, **options):
    done = tickertide(*arguments, check=False, **options)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    return line


def test_tag_answers_each_post_in_order_and_rejects_go_to_standard_error():
    lines = [
        json.dumps(POST),
        "{oops",
        "",
        json.dumps(POST | {"id": 2, "text": "no stock"}),
        json.dumps(POST),
    ]
    done = tickertide("tag", input="\ufeff" + "\r\n".join(lines))
    annotations = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(one["id"], [it["symbol"] for it in one["mentions"]]) for one in annotations] == [
        ("1", ["ACME"]),
        ("2", []),
        ("1", ["ACME"]),
    ]
    assert json.loads(done.stderr)["origin"] == "stdin:2"


def test_tag_answers_before_its_input_ends():
    with subprocess.Popen([*COMMAND, "tag"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tag:
        print(json.dumps(POST), file=tag.stdin, flush=True)
        assert json.loads(tag.stdout.readline())["id"] == "1"


def test_an_unreadable_path_gives_one_line_with_no_escape_code(tmp_path):
    line = one_line("replay", "--tweets", tmp_path / "no\x1b[2Jne", "--out", tmp_path / "out")
    assert "no\\x1b[2Jne cannot be read" in line
    assert "cannot be read" in one_line("tag", tmp_path / "none")


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path):
    (tmp_path / "settings.toml").write_text('model = "from-file"\nweb-port = 1\nsymbols = ["A", "B"]\n')
    config, env = (
        ("--config", tmp_path / "settings.toml", "tag"),
        os.environ | {"TICKERTIDE_MODEL": "from-variable"},
    )
    assert "from-file" in one_line(*config, input="")
    assert "from-variable" in one_line(*config, input="", env=env)
    assert "from-option" in one_line(*config, "--model", "from-option", input="", env=env)
    (tmp_path / "settings.toml").write_text("modle = 1")
    assert "no option is called modle" in one_line(*config)


def test_kafka_says_what_to_install(tmp_path):
    assert "Java 17" in one_line("kafka", "--data-dir", tmp_path, env=os.environ | {"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    "content", ["aapl\nbrk-b\n", '\ufeffSymbol\r\n"AAPL"\r\n\r\n$BRK.B # Berkshire\r\n', "AAPL; BRK/B"]
)
def test_a_watchlist_file_is_read_as_people_write_it(content, tmp_path):
    (tmp_path / "list.txt").write_text(content, encoding="utf-8")
    assert read_watchlist(str(tmp_path / "list.txt")) == read_watchlist("AAPL, brk/b") == {"AAPL", "BRK.B"}


def test_a_watchlist_table_gives_its_symbol_column(tmp_path):
    (tmp_path / "list.csv").write_text("Name;Ticker;Shares\nApple Inc;AAPL;10\nFord;F;5\n")
    assert read_watchlist(str(tmp_path / "list.csv")) == {"AAPL", "F"}
    (tmp_path / "list.csv").write_text("AAPL,Apple\nF,Ford\n")
    with pytest.raises(InputError, match="head the column"):
        read_watchlist(str(tmp_path / "list.csv"))


@pytest.mark.parametrize("given", ["missing.txt", "lists/mine", ",", "A,B!"])
def test_a_watchlist_that_names_nothing_usable_is_refused(given):
    with pytest.raises(InputError, match="--symbols"):
        read_watchlist(given)
