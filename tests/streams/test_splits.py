"""A split on a day of minute bars."""

import json

import pytest

from tests.markets import Run, bar, price_history
from tickertide.settings import EngineSettings
from tickertide.streams.replay import Lines, Replay

PAST = price_history(["AAPL", "XOM"])
SPLIT = "bars", {"symbol": "AAPL", "time": "2025-03-04", "split": 4}


def minutes(split=1):
    return [bar("AAPL", f"2025-03-04T{15 + n}:00:00Z", (100 + n) / split, interval="1m") for n in range(3)]


@pytest.mark.parametrize("told", [SPLIT, bar("AAPL", "2025-03-04", 25.5, split=4)], ids=["alone", "in a bar"])
def test_replay_applies_a_split_before_its_days_minutes_and_counts_it_once(models, history_of, told):
    def live(records):
        with history_of(records) as history:
            replay = Replay(history, models, EngineSettings(), lambda *_: None, every=1800)
            text = b"".join(one.text for one in replay if isinstance(one, Lines) and one.output == "signals")
        assert replay.market.state.ledger.totals()["bars"]["applied"] == len(records)
        return [json.loads(line) for line in text.splitlines()]

    split, whole = live([*PAST, *minutes(4), told]), live([*PAST, *minutes()])
    assert [(one["status"], one["price"]) for one in split] == [("ok", 25), ("ok", 25.25), ("ok", 25.5)]
    assert [one["p_up"] for one in split] == pytest.approx([one["p_up"] for one in whole], abs=2e-6)


@pytest.mark.parametrize("arrivals", [([SPLIT], minutes(4)), (minutes(4), [SPLIT])], ids=["before", "after"])
def test_the_newest_live_signal_knows_the_split_whichever_arrives_first(models, arrivals):
    def newest(*arrivals):
        run, signals = Run(models).feed(PAST), {}
        run.close("2025-03-03")
        for records in arrivals:
            signals |= run.feed(records).live()
        return signals["AAPL"]

    split = newest(*arrivals)
    assert (split.status, split.p_up) == ("ok", pytest.approx(newest(minutes()).p_up, abs=2e-6))
