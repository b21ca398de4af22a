import os
import re
import signal
import subprocess

import psutil

from tests.workers import COMMAND, eventually, tickertide
from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs


def stocks(output, kind):
    """The fields of each line, by symbol."""
    found = {}
    for symbol, fields in re.findall(rf"(?m)^\S+ {kind} (\w+) (.*)", output):
        found.setdefault(symbol, []).append(dict(one.split("=") for one in fields.split()))
    return found


def test_demo_unfolds_a_day_and_closes_it_the_same_through_kafka(java, tmp_path):
    direct = tickertide("demo", timeout=300).stdout
    assert "INVENTED MARKET" in direct and "\x1b" not in direct and " opinion 1 " in direct
    live, closed = stocks(direct, "live"), stocks(direct, "close")
    assert len(closed) == 10 and all(one["status"] == "ok" and one["buzz_z"] for [one] in closed.values())
    for field in ("price", "p_up", "posts"):
        assert any(first[field] != last[field] for first, *_, last in live.values())

    elsewhere = {**os.environ, "TMPDIR": str(tmp_path), "TICKERTIDE_SYMBOLS": "AAPL"}
    streamed = stocks(tickertide("demo", "--kafka", timeout=300, env=elsewhere).stdout, "close")
    assert streamed.keys() == closed.keys()
    for symbol, [one] in closed.items():
        for field in ("posts", "price", "p_up", "sentiment"):
            assert abs(float(streamed[symbol][-1][field]) - float(one[field])) < 0.002
    assert not list(tmp_path.glob("tickertide*"))


def test_ctrl_c_leaves_no_process_and_no_file(java, tmp_path):
    command, environment = [*COMMAND, "demo", "--kafka"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, start_new_session=True) as demo:
        try:
            eventually(lambda: list(tmp_path.glob("*/*/kafka/log/invented.tweets-0")))
            children = psutil.Process(demo.pid).children()
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert b"Traceback" not in demo.communicate(timeout=60)[1]
    assert len(children) == 2 and not any(child.is_running() for child in children)
    assert not list(tmp_path.glob("tickertide*"))


def test_saved_input_is_read_as_history(tmp_path):
    assert "tickertide replay --tweets" in tickertide("demo", "--save", tmp_path).stdout
    inputs = Inputs(*([tmp_path / f"{source}.jsonl"] for source in ("tweets", "news", "bars")))
    with open_history(inputs, lambda *_: None) as history:
        assert history.total > 40_000 and not history.rejected
