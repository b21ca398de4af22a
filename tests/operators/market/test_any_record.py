"""What any one valid record may do to a healthy market: the bounds of docs/operations.md."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tests.healthy import BARS, DAYS, STOCKS, TODAY, Healthy
from tickertide.operators.annotate.mentions import MentionFinder

MOST_BYTES = 32_000
FAR_OFF = [1, 1e-6, 0.01, 0.13, 0.5, 0.7, 1.25, 3, 100, 4321]
SLOTS = dict.fromkeys(["id", "p_up", "score", "attention", "peers", "time"])

symbols = st.sampled_from(["AAPL"] * 6 + STOCKS + ["NEWCO", "BTC.X"])
days = st.sampled_from([TODAY] * 6 + [DAYS[0], DAYS[-20], DAYS[-4], DAYS[-2]])
times = st.builds("{}T{}:{:02}:00Z".format, days, st.integers(13, 22), st.integers(0, 59))
factors = st.one_of(st.just(0.0), st.floats(-0.2, 0.2), st.floats(-12, 12)).map(math.exp)
words = st.one_of(
    symbols.map("${}".format),
    st.sampled_from(
        ["price target 1e9", "stop loss 99", "to the moon", "bankrupt", "iphone", "oil", "RT @a:"]
    ),
    st.text(st.characters(codec="utf-8"), max_size=12),
)
texts = st.builds(
    lambda some, repeats: " ".join(some * repeats), st.lists(words, max_size=8), st.integers(1, 8)
)


@st.composite
def bars(draw, factors):
    """A day's true prices, all scaled and then some of them, as a daily bar or as a minute's."""
    symbol, day, scale = draw(symbols), draw(days), draw(factors)
    true = BARS[day].get(symbol, BARS[day]["GE"])
    prices = {name: true[name] * scale for name in ("open", "high", "low", "close", "adj_close")}
    factor = draw(factors)
    for name in draw(st.sets(st.sampled_from(sorted(prices)))):
        prices[name] *= factor
    prices = {name: min(max(price, 1e-8), 1e9) for name, price in prices.items()}
    prices["high"] = max(prices["high"], prices["low"], prices["open"] / 4, prices["close"] / 4)
    prices["low"] = min(prices["low"], prices["open"] * 4, prices["close"] * 4)
    when = draw(st.sampled_from([{"time": str(day)}, {"time": draw(times), "interval": "1m"}]))
    return {"symbol": symbol, **when, **prices}


def records(source, **fields):
    return st.tuples(st.just(source), st.fixed_dictionaries(fields))


dates = days.map(str)
renames = records("bars", symbol=symbols, time=dates, renamed=st.sampled_from([*STOCKS, "OTHER"]))
KINDS = {  # with the furthest that another stock's p_up may move
    "tweet": (records("tweets", id=st.just("x"), time=times, text=texts, author=st.text("ab")), 0.005),
    "news": (records("news", id=st.just("x"), time=times, headline=texts, symbols=st.lists(symbols)), 1e-6),
    "bar": (st.tuples(st.just("bars"), bars(factors)), 0.1),
    "bar far off": (st.tuples(st.just("bars"), bars(st.sampled_from(FAR_OFF))), 0.005),
    "split": (records("bars", symbol=symbols, time=dates, split=factors), 0.1),
    "dividend": (records("bars", symbol=symbols, time=dates, dividend=factors), 0.1),
    "rename": (renames.filter(lambda one: one[1]["symbol"] != one[1]["renamed"]), 0.1),
}


@pytest.fixture(scope="module")
def healthy(models):
    return Healthy(models)


def named_in(record):
    spans = MentionFinder().in_tweet(record.get("text") or record.get("headline") or "")
    return [
        record.get("symbol"),
        record.get("renamed"),
        *record.get("symbols", ()),
        *(one.symbol for one in spans),
    ]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20)
@given(data=st.data())
def test_one_record_leaves_the_other_stocks_the_counts_and_the_memory_within_bounds(healthy, kind, data):
    strategy, bound = KINDS[kind]
    source, record = data.draw(strategy)
    before, after = healthy.undisturbed, healthy.sequel((source, record))

    for was, now in healthy.others(after, *named_in(record)):
        assert abs(now.p_up - was.p_up) < bound
        assert structs.replace(now, **SLOTS) == structs.replace(was, **SLOTS)
    for name, counts in after.totals.items():
        more = sorted(count - before.totals[name][outcome] for outcome, count in counts.items())
        assert more == [0, 0, 0, name == source]
    assert max(now - was for was, now in zip(before.sizes, after.sizes, strict=True)) < MOST_BYTES
