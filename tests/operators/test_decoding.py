import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.markets import NOW, Run, micros, tweet
from tickertide.errors import RecordError
from tickertide.operators.decoding import DAILY, decode
from tickertide.operators.trading_days import calendar, to_date
from tickertide.records import SOURCES, Mark

TWEET = {"id": "1", "time": "2025-03-04T15:00:02Z", "text": "$ACME to 48"}
BAR = {"symbol": "brk-a", "time": "2025-03-04", "interval": "1d", "open": 4, "high": 5, "low": 3, "close": 4}


def decoded(source, record):
    return decode(source, record if isinstance(record, bytes) else json.dumps(record).encode(), NOW)


@pytest.mark.parametrize(
    ("source", "record", "cause"),
    [
        ("tweets", b"{not json", "bad JSON"),
        ("tweets", b"", "record is empty"),
        ("tweets", b"[1]", "not a JSON object"),
        ("tweets", b'{"id":"1","time":"2025-03-04T15:00:02Z","text":"\xff"}', "not UTF-8"),
        ("tweets", {"id": "1", "text": "x"}, "time is missing"),
        ("tweets", TWEET | {"id": ""}, "id must have"),
        ("tweets", TWEET | {"text": 5}, "text: Expected `str`"),
        ("tweets", TWEET | {"time": "2025-03-04T15:00:02"}, "no zone"),
        ("tweets", TWEET | {"time": "2099-01-01T00:00:00Z"}, "in the future"),
        ("tweets", TWEET | {"time": "0001-01-01T00:00:00+10:00"}, "before 1970"),
        ("tweets", TWEET | {"text": "x" * 2_000_000}, "the limit is 262,144"),
        ("tweets", TWEET | {"text": "x" * 40_000}, "the limit is 32,768"),
        ("tweets", b'{"a":' + b"[" * 100_000, "nested deeper"),
        ("tweets", {"mark": "2099-01-01"}, "in the future"),
        ("tweets", {"mark": "yesterday"}, "mark: Invalid"),
        ("news", {"id": "1", "time": TWEET["time"], "headline": "x", "symbols": ["a b"]}, "not a symbol"),
        ("bars", BAR | {"close": float("nan")}, "close is NaN"),
        ("bars", BAR | {"low": -3}, "low is -3.0"),
        ("bars", BAR | {"open": None}, "open is missing"),
        ("bars", BAR | {"high": 2}, "below low"),
        ("bars", BAR | {"close": 400}, "close 400.0 is far outside"),
        ("tweets", TWEET | {"text": "up \ud83d"}, "cut inside an emoji"),
        ("bars", BAR | {"volume": -1}, "cannot be negative"),
        ("bars", BAR | {"split": -2}, "split is -2.0"),
        ("bars", BAR | {"time": "2025-03-08"}, "not a trading day"),
        ("bars", BAR | {"time": "2030-03-08"}, "in the future"),
        ("bars", BAR | {"time": "03/04/2025"}, "neither a date"),
        ("bars", BAR | {"interval": "1m"}, "needs a time of day"),
        ("bars", BAR | {"interval": None, "time": TWEET["time"]}, "interval is missing"),
        ("bars", BAR | {"interval": "5m"}, "interval"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_with_its_cause(source, record, cause):
    with pytest.raises(RecordError, match=cause):
        decoded(source, record)


def test_unknown_fields_are_ignored_and_brackets_in_text_are_no_nesting():
    post = decoded("tweets", TWEET | {"id": 7, "text": "[" * 99, "lang": "en", "mark": "2025-03-04"})
    assert (post.id, post.text) == ("7", "[" * 99)


def test_a_mark_is_known_on_every_topic():
    assert all(isinstance(decoded(source, b' { "mark" : "2025-03-04" }'), Mark) for source in SOURCES)


def test_a_daily_bar_is_known_at_the_close():
    quote = decoded("bars", BAR | {"time": "2025-03-04T05:00:00Z"})
    assert (quote.symbol, quote.minute, quote.time) == ("BRK.A", DAILY, micros("2025-03-04T21:00:00Z"))


@pytest.mark.parametrize(("time", "minute"), [("14:29", None), ("14:30", 0), ("20:59", 389), ("21:00", None)])
def test_only_minutes_of_regular_hours_carry_prices(time, minute):
    quote = decoded("bars", BAR | {"interval": "1m", "time": f"2025-03-04T{time}:00Z"})
    assert (quote.minute if quote.prices else None) == minute


@pytest.mark.parametrize(
    ("time", "day"),
    [
        ("2025-03-04T21:00:00Z", "2025-03-04"),
        ("2025-03-04T21:00:01Z", "2025-03-05"),
        ("2025-03-10T20:00:01Z", "2025-03-11"),  # daylight saving
        ("2025-03-08T12:00:00Z", "2025-03-10"),  # a Saturday
        ("2024-11-29T18:00:01Z", "2024-12-02"),  # a half day
        ("2025-01-09T15:00:00Z", "2025-01-10"),  # a day of mourning
    ],
)
def test_a_trading_day_runs_from_one_close_to_the_next(time, day):
    assert str(to_date(calendar().day_of(micros(time)))) == day


_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.datetimes().map(lambda t: f"{t}Z"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
_FIELDS = st.sampled_from(
    [*TWEET, *BAR, "headline", "summary", "symbols", "author", "split", "dividend", "mark"]
)
_TEXTS = st.lists(
    st.sampled_from(
        [
            "$A",
            "$brk-b",
            "$",
            "1",
            "1e999",
            "9" * 400,
            ".",
            ",",
            "-",
            "%",
            "k",
            " ",
            "\n",
            "http://",
            "&amp;",
            "…",
        ]
    )
    | st.characters(codec="utf-8"),
    max_size=30,
).map("".join)
_RECORDS = st.one_of(
    st.binary(),
    st.builds(
        dict.__or__,
        st.sampled_from([TWEET | {"headline": "x"}, BAR, {}]),
        st.dictionaries(_FIELDS, _VALUES, max_size=2),
    )
    .map(json.dumps)
    .map(str.encode),
    _TEXTS.map(lambda text: tweet(text, headline=text)[1]),
)


@settings(max_examples=300)
@given(records=st.lists(st.tuples(st.sampled_from(SOURCES), _RECORDS), min_size=1, max_size=8))
def test_any_bytes_are_applied_or_rejected_and_never_trip_a_fault(models, records):
    run = Run(models).feed(records)
    run.live()
    run.close()
    assert not [reason for reason in run.rejects if "tickertide failed" in reason]
    counted = sum(sum(run.counts(source).values()) for source in SOURCES)
    assert (
        len(records) - sum(b'"mark"' in raw for _, raw in records if isinstance(raw, bytes))
        <= counted
        <= len(records)
    )
    assert sum(run.counts(source).get("rejected", 0) for source in SOURCES) == len(run.rejects)
