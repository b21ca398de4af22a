import doctest
import json
import re
from datetime import UTC, date, datetime, timedelta
from difflib import SequenceMatcher
from itertools import combinations, groupby
from pathlib import Path

import pytest
from aiokafka import TopicPartition

import tickertide
from tests.comparing import assert_same_closes, plain, read_lines
from tests.markets import price_history
from tickertide.errors import InputError
from tickertide.settings import EngineSettings
from tickertide.streams import engine
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.replay_files import replay_files
from tickertide.streams.worker.pacing import AHEAD, Pacing


def replay(inputs, out, company_list=True, **options):
    summary = replay_files(inputs, EngineSettings(company_list=company_list), out, lambda *_: None, **options)
    return summary, read_lines(out / "signals.jsonl")


def written(path, *records):
    path.write_text("".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in records))
    return path


def test_the_python_engine_gives_replays_signals(invented, replayed):
    running, expected = tickertide.Engine(), read_lines(replayed / "signals.jsonl")
    output = running.feed(**{source: path.read_text().splitlines() for source, path in invented.items()})
    assert len(output.annotations) == len(read_lines(replayed / "annotations.jsonl"))
    assert_same_closes(plain(running.close(expected[-1]["day"]).signals), expected)
    assert running.feed(tweets=[{"id": 1}]).rejects[0].reason == "time is missing"
    with pytest.raises(tickertide.TickertideError, match="in the future"):
        running.close("2059-01-01")
    assert doctest.testmod(engine) == (0, 3)


def test_several_processes_write_the_same_files(invented, replayed, tmp_path, monkeypatch):
    monkeypatch.setattr("tickertide.streams.replay._CHUNK", 300)
    replay_files(
        Inputs(*([path] for path in invented.values())),
        EngineSettings(processes=2),
        tmp_path,
        lambda *_: None,
    )
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in replayed.iterdir())


def test_live_signals_on_event_time_know_only_what_came_before(invented, replayed, tmp_path):
    _, signals = replay(Inputs(*([path] for path in invented.values())), tmp_path, every=4 * 3600)
    assert_same_closes(signals, read_lines(replayed / "signals.jsonl"))
    assert [one["time"] for one in signals] == sorted(one["time"] for one in signals)
    tweets, live = read_lines(invented["tweets"]), [one for one in signals if one["kind"] == "live"]
    assert len(live) > 500 and len({one["id"] for one in live}) == len(live)
    for one in live[-60:]:
        assert datetime.fromisoformat(one["time"]).timestamp() % (4 * 3600) == 0
        known = [post for post in tweets if post["id"].startswith(one["day"]) and post["time"] <= one["time"]]
        assert one["posts"] == sum(f"${one['symbol']}" in post["text"] for post in known)
        assert one["price_time"][:10] < one["day"]


def test_bad_records_are_rejected_with_cause_and_origin_and_the_run_goes_on(tmp_path):
    post = {"id": "1", "time": "2025-03-04T15:00:00Z", "text": "$A"}
    bar = {"symbol": "A", "time": "2025-03-04", "open": 1, "high": 1, "low": 1, "close": 1}
    tweets = written(
        tmp_path / "t.jsonl",
        post,
        "{oops",
        {"id": "2", "text": "x"},
        post | {"text": "x" * 2_000_000},
        post | {"id": "3", "text": "$A " * 300},
    )
    bars = written(tmp_path / "b.jsonl", bar, bar | {"close": float("nan")}, bar | {"low": -1})
    _, [signal] = replay(Inputs([tweets], [], [bars]), tmp_path / "out")
    assert (signal["posts"], signal["price"]) == (1, 1)
    reasons = {
        one["origin"].rpartition("/")[2]: one["reason"] for one in read_lines(tmp_path / "out/rejects.jsonl")
    }
    causes = {
        "t.jsonl:2": "JSON",
        "t.jsonl:3": "time is missing",
        "t.jsonl:4": "limit",
        "t.jsonl:5": "limit",
        "b.jsonl:2": "NaN",
        "b.jsonl:3": "low is -1",
    }
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[origin] for origin, cause in causes.items())


def test_a_day_that_is_still_running_is_not_closed(tmp_path):
    tweets = written(tmp_path / "t.jsonl", {"id": "1", "time": datetime.now(UTC).isoformat(), "text": "$A"})
    summary, [signal] = replay(Inputs([tweets]), tmp_path / "out")
    assert (signal["kind"], signal["day"]) == ("live", str(summary.running))


def test_outputs_never_replace_inputs(invented):
    with pytest.raises(InputError, match="among the input"):
        replay(Inputs([invented["tweets"].parent]), invented["tweets"].parent / "out")


def test_only_a_partition_far_past_an_unclosed_mark_is_held():
    pacing, (ahead, near, unmarked) = Pacing(), (TopicPartition("t", number) for number in range(3))
    for partition, offset in ((ahead, AHEAD + 11), (near, 20), (unmarked, 10 * AHEAD)):
        pacing.read_through(partition, offset)
    pacing.saw_mark(ahead, 10, day=5), pacing.saw_mark(near, 10, day=5)
    assert (pacing.held(closed=4), pacing.held(closed=5)) == ({ahead}, set())


def test_acl18_counts_add_up_and_walmarts_warning_stands_out(real_data, tmp_path):
    acl18 = real_data / "acl18"
    summary, signals = replay(
        Inputs([acl18 / "tweets.jsonl.gz"], [acl18 / "news.jsonl.gz"], [acl18 / "prices"]),
        tmp_path,
        company_list=False,
    )
    assert summary.records["tweets"] == {"applied": 96_826, "duplicate": 23_018, "late": 0, "rejected": 0}
    assert (summary.lines["annotations"], summary.lines["rejects"]) == (96_826 + 66_432, 3)
    [walmart] = [one for one in signals if (one["symbol"], one["day"]) == ("WMT", "2015-10-14")]
    assert walmart["buzz_z"] > 5 and walmart["sentiment"] < -0.1 and walmart["sentiment_z"] < -1

    picks = {
        key: list(group)
        for key, group in groupby(
            read_lines(tmp_path / "opinions.jsonl"), lambda one: (one["day"], one["symbol"])
        )
    }
    on_the_warning = [
        one["stance"] for one in picks["2015-10-14", "WMT"] if re.search("sales|forecast", one["text"])
    ]
    assert len(on_the_warning) >= 2 and "bearish" in on_the_warning
    for (_, symbol), chosen in picks.items():
        words = [
            [word for word in one["text"].lower().split() if not word.startswith(("http", "@"))]
            for one in chosen
        ]
        for first, second in combinations(words if symbol else [], 2):
            assert SequenceMatcher(None, first, second).ratio() < 0.85, (first, second)


def test_the_python_page_runs(capsys):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})
    assert "ACME warming_up 1 " in capsys.readouterr().out


def test_files_that_each_number_their_posts_from_one_are_refused(tmp_path):
    for symbol in "AB":
        rows = [f"{number},2025-03-04T15:0{number}:00Z,${symbol} post {number}" for number in (1, 2)]
        written(tmp_path / f"{symbol}.csv", "id,date,text", *rows)
    with pytest.raises(InputError, match=r"A\.csv:2 and .*B\.csv:2 are different posts with the id 1"):
        replay(Inputs([tmp_path / "A.csv", tmp_path / "B.csv"]), tmp_path / "out")


def test_daily_bars_dated_a_day_early_are_refused(tmp_path):
    bars = [
        record | {"time": f"{date.fromisoformat(record['time']) - timedelta(1)}T23:00:00Z", "interval": "1d"}
        for _, record in price_history(["A"])
    ]
    with pytest.raises(InputError, match="a day early"):
        replay(Inputs(bars=[written(tmp_path / "bars.jsonl", *bars)]), tmp_path / "out")


def test_watched_stocks_that_never_came_up_are_named(invented, tmp_path):
    settings = EngineSettings(symbols=frozenset({"ACME", "APPL"}))
    assert replay_files(Inputs(bars=[invented["bars"]]), settings, tmp_path, lambda *_: None).unheard == [
        "APPL"
    ]
