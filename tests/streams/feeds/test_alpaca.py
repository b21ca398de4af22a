import asyncio
from datetime import date

import pytest
from aiohttp import web

from tests.streams.feeds.vendors import CLOSE, KEY, SECRET, AlpacaServer, article, daily_close, notice, prices
from tickertide.operators.trading_days import to_day
from tickertide.streams.feeds.alpaca import Alpaca
from tickertide.streams.feeds.alpaca_history import AlpacaHistory
from tickertide.streams.feeds.link import FeedError
from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs

BARS = "/v2/stocks/bars"


def history(server, link, secret=SECRET):
    return AlpacaHistory(link, server.http, KEY, secret, ["ACME", "GLBX"])


def feed(server, news=False, secret=SECRET):
    return lambda link: Alpaca(link, history(server, link, secret), server.ws, news)


def today(bench):
    bars = [bar for bar in bench.records("bars") if bar["time"] >= "2025-03-04" and bar["symbol"] == "ACME"]
    return [(bar["interval"], bar["time"][11:16], bar["close"]) for bar in bars]


async def test_history_comes_first_in_time_order_through_short_pages_and_a_rate_limit(bench):
    async with AlpacaServer().serving() as server:
        reset = {"X-RateLimit-Reset": str(bench.now // 10**6 + 42)}
        server.answers[BARS] = [web.Response(status=429, headers=reset), web.Response(text="<html>")]
        await bench.run(feed(server), until=lambda: server.subscriptions)
    bars = bench.records("bars")
    assert len(bars) == 2 * 90 and bars[-1]["time"] == "2025-03-03"
    assert [bar["time"] for bar in bars] == sorted(bar["time"] for bar in bars)
    assert all(bar["close"] == daily_close(to_day(date.fromisoformat(bar["time"]))) for bar in bars)
    assert bench.waits[:2] == [42, 5]
    assert server.subscriptions[0]["updatedBars"] == ["ACME", "GLBX"]


async def test_a_days_actions_are_combined_and_future_ones_wait(bench):
    def action(name, ex_date, **fields):
        return {"id": name, "symbol": "ACME", "ex_date": ex_date, **fields}

    async with AlpacaServer().serving() as server:
        dividends = [
            action(name, "2025-02-10", rate=rate) for name, rate in (("a", 0.25), ("a", 0.25), ("b", 1))
        ]
        server.actions = {
            "cash_dividends": [*dividends, action("c", "2025-03-05", rate=9)],
            "forward_splits": [action("d", "2025-03-04", old_rate=1, new_rate=4)],
            "reverse_splits": [action("e", "2025-01-10", old_rate=50, new_rate=1)],
        }
        await bench.run(feed(server), until=lambda: server.subscriptions)
    assert [bar for bar in bench.records("bars") if "close" not in bar] == [
        {"symbol": "ACME", "time": "2025-01-10", "split": 0.02},
        {"symbol": "ACME", "time": "2025-02-10", "dividend": 1.25},
        {"symbol": "ACME", "time": "2025-03-04", "split": 4},
    ]


async def test_the_official_bar_ends_the_day_inside_the_grace_time(bench):
    evening, day = asyncio.Event(), "2025-03-04T05:00:00Z"
    script = [
        [
            prices("b", "2025-03-04T15:00:00Z", 41.3),
            prices("b", "2025-03-04T15:00:00Z", 40, "GLBX"),
            {"T": "new"},
        ],
        [
            prices("u", "2025-03-04T15:00:00.000000000Z", 41.32),
            prices("d", day, 41.32),
            {"T": "b", "S": "ACME"},
        ],
        [prices("d", day, 41.5)],
        evening,
        [prices("d", day, 42.5), prices("b", "2025-03-04T21:16:00Z", 42.5)],
    ]
    async with AlpacaServer(script).serving() as server, bench.running(feed(server)):
        await bench.until(lambda: len(today(bench)) == 4)
        bench.set_time("2025-03-04T21:17:00Z")
        await bench.until(lambda: len(today(bench)) == 5)
        evening.set()
        await bench.until(lambda: len(today(bench)) == 6)
    official = daily_close(to_day(date(2025, 3, 4)))
    running = [("1m", "15:00", 41.3), ("1m", "15:00", 41.32), ("1d", "", 41.32), ("1d", "", 41.5)]
    assert today(bench) == [*running, ("1d", "", official), ("1m", "21:16", 42.5)]
    last = [query for query in server.asked[BARS] if query["timeframe"] == "1Day"][-1]
    assert (last["feed"], last["end"]) == ("sip", "2025-03-04T21:01:00Z")  # what the free plan may ask for


@pytest.mark.parametrize("ending", [CLOSE, notice(407)], ids=["silent", "slow client"])
async def test_a_gap_is_filled_before_the_stream_goes_on(bench, ending):
    dropped = asyncio.Event()
    scripts = [dropped, ending], [[prices("u", "2025-03-04T15:09:00Z", 41.9)]]
    news = [[article(1, "2025-03-04T15:04:00Z")], dropped, ending], []
    async with AlpacaServer(*scripts, news=news).serving() as server:
        server.minutes = [prices("b", "2025-03-04T14:30:00Z", 41.1)]
        async with bench.running(feed(server, news=True)):
            await bench.until(lambda: today(bench) and bench.records("news"))
            server.minutes += [prices("b", f"2025-03-04T15:0{minute}:00Z", 41.8) for minute in (8, 9)]
            server.articles = [article(1, "2025-03-04T15:04:00Z"), article(2, "2025-03-04T15:08:00Z")]
            bench.set_time("2025-03-04T15:10:00Z")
            dropped.set()
            await bench.until(lambda: len(today(bench)) == 4 and len(bench.records("news")) == 2)
            assert (bench.metric("connected"), bench.metric("reconnects_total")) == (1, 2)
            assert [bar[1:] for bar in today(bench)] == [
                ("14:30", 41.1),
                ("15:08", 41.8),
                ("15:09", 41.8),
                ("15:09", 41.9),
            ]
            server.articles.append(article(3, "2025-03-04T15:09:30Z"))  # history had withheld it
            bench.set_time("2025-03-04T15:26:00Z")
            await bench.until(lambda: len(bench.records("news")) == 3)
    assert bench.records("news")[1] == {
        "id": "alpaca-2",
        "time": "2025-03-04T15:08:00Z",
        "headline": "Acme\u2019s outlook rises",
        "summary": "Orders rose.",
        "symbols": ["ACME"],
    }


async def test_a_restart_fetches_the_days_that_it_missed(bench):
    async with AlpacaServer([[prices("b", "2025-03-04T15:04:00Z", 41)]]).serving() as server:
        await bench.run(feed(server), until=lambda: today(bench))
        server.minutes = [prices("b", f"2025-03-0{day}T18:00:00Z", 42) for day in (3, 4, 5)]
        bench.set_time("2025-03-08T12:00:00Z")
        await bench.run(feed(server), until=lambda: today(bench).count(("1m", "18:00", 42)) == 2)
    assert bench.records("bars")[-1]["time"] == "2025-03-05T18:00:00+00:00"


async def test_a_taken_connection_is_waited_for_and_a_bad_key_is_not(bench):
    async with AlpacaServer(refusals=[406, 406, 402]).serving() as server:
        with pytest.raises(FeedError, match=r"\(402\): check APCA_API_KEY_ID"):
            await bench.run(feed(server))
        assert bench.metric("reconnects_total") == 2 and 5 in bench.waits
        with pytest.raises(FeedError, match=r"403.*APCA_API_KEY_ID") as refusal:
            await bench.run(feed(server, secret=SECRET + "x"))
    assert SECRET not in str(refusal.value)


async def test_a_plan_without_all_exchanges_falls_back_to_iex(bench):
    async with AlpacaServer().serving() as server:
        server.answers[BARS] = [web.Response(status=403)]
        await bench.run(feed(server), until=lambda: server.subscriptions)
    assert [query["feed"] for query in server.asked[BARS][:2]] == ["sip", "iex"]
    assert len(bench.records("bars")) == 2 * 90


async def test_saved_history_is_what_replay_reads(bench):
    async with AlpacaServer().serving() as server, bench.linked() as link:
        server.actions = {"stock_dividends": [{"symbol": "ACME", "ex_date": "2025-02-04", "rate": 0.05}]}
        server.articles = [article(day, f"2025-02-0{day}T15:00:00Z") for day in range(1, 10)]
        await history(server, link).save(date(2025, 2, 4), date(2025, 2, 6), True, lambda *_: None)
    with open_history(Inputs(news=[bench.out / "news"], bars=[bench.out / "bars"]), lambda *_: None) as read:
        assert (read.total, read.rejected) == (2 * 3 + 1 + 3, 0)
    assert bench.records("bars")[-1]["split"] == 1.05
