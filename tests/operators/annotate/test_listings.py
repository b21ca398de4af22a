"""Stocks that come, go, pause and change their symbols."""

import numpy as np
import pytest

from tests.markets import Run, bar, filler, price_history, trading_days, tweet

DAYS = trading_days(3, "2025-03-06")


def rename(old, new):
    return "bars", {"symbol": old, "time": str(DAYS[0]), "renamed": new}


def trading(symbol, day, seed):
    stocks = [symbol, "BAC", "XOM"]
    posts = [tweet(f"${stocks[n % 3]} {filler(n)}", f"{day}T15:00:00Z", author=str(n)) for n in range(12)]
    return [*posts, *(bar(one, day, 99 + n + seed) for n, one in enumerate(stocks))]


def until_the_rename(models, old):
    run = Run(models).feed(price_history([old, "BAC", "XOM"])).feed(trading(old, "2025-03-03", 0)[:12])
    run.close("2025-03-03")
    return run


@pytest.mark.parametrize("old", ["FB", "UNSEEN"])
def test_a_renamed_stock_goes_on_as_if_it_had_kept_its_symbol(models, old):
    kept, renamed = until_the_rename(models, old), until_the_rename(models, old)
    renamed.feed([rename(old, "META")] * 2)
    for number, day in enumerate(DAYS):
        expected = kept.feed(trading(old, day, number)).close(day)[old]
        live = renamed.feed(trading("META", day, number)).live()["META"]
        signals = renamed.close(day)
        assert old not in signals
        for found in (live, signals["META"]):
            assert (found.status, found.peers) == (expected.status, expected.peers)
            assert (found.score, found.attention) == pytest.approx(
                (expected.score, expected.attention), abs=1e-5
            )


def test_a_rename_that_comes_late_mends_the_later_signals(models):
    kept, renamed = until_the_rename(models, "FB"), until_the_rename(models, "FB")
    kept.feed(trading("FB", DAYS[0], 0)).close(DAYS[0])
    assert renamed.feed(trading("META", DAYS[0], 0)).close(DAYS[0])["META"].status == "warming_up"
    kept.feed(trading("FB", DAYS[1], 1)).close(DAYS[1])
    assert renamed.feed([rename("FB", "META"), *trading("META", DAYS[1], 1)]).close(DAYS[1])["META"].p_up
    was, now = kept.closes[-1].windows, renamed.closes[-1].windows
    np.testing.assert_allclose(
        now.inputs[now.symbols.index("META"), :, :11], was.inputs[was.symbols.index("FB"), :, :11]
    )


def test_a_rename_to_itself_or_to_no_symbol_is_rejected(models):
    run = Run(models).feed([rename("FB", "fb"), rename("FB", "Meta Platforms")])
    assert ["another symbol" in run.rejects[0], "not a symbol" in run.rejects[1]] == [True, True]


def test_a_halted_stock_leaves_the_attention_and_returns_with_its_next_bar(models):
    run = until_the_rename(models, "FB")
    halted = run.feed([one for one in trading("FB", DAYS[0], 0) if one[1].get("symbol") != "FB"]).close(
        DAYS[0]
    )
    assert (halted["FB"].status, halted["FB"].p_up, halted["FB"].attention) == ("no_bar", None, None)
    assert halted["BAC"].attention + halted["XOM"].attention == pytest.approx(1, abs=1e-5)
    assert run.feed(trading("FB", DAYS[1], 1)).close(DAYS[1])["FB"].status == "ok"


def test_a_new_listing_warms_up_and_a_delisted_stock_is_forgotten(models):
    run = Run(models).feed(price_history(["GONE"], last="2024-11-01") + price_history(["NEW"], count=60))
    run.close("2025-03-03")
    window = models.predictor.config.window
    statuses = [signal.status for signal in run.signals if signal.symbol == "NEW"]
    assert statuses == ["warming_up"] * (28 + window) + ["ok"] * (32 - window)
    assert run.market.state.direction.prices.symbols == ["NEW"]


def test_a_delisted_stock_has_no_bar_and_then_no_prices_and_never_warms_up(models):
    days = trading_days(60, "2025-06-02")
    run = Run(models).feed(price_history(["GONE", "BAC"], last=str(days[0])))
    run.close(days[0])
    found = []
    for day in days[1:]:
        live = run.feed([bar("BAC", day, 100), tweet("$GONE where to", f"{day}T15:00:00Z")]).live()["GONE"]
        found.append((live.status, run.close(day)["GONE"].status))
    assert found == [("ok", "no_bar")] + [("no_bar",) * 2] * 9 + [("no_prices",) * 2] * 49


@pytest.mark.parametrize("open_days", [1, 2, 3])
def test_after_a_rename_the_old_symbol_has_no_signal_however_many_days_are_open(models, open_days):
    run = until_the_rename(models, "FB").feed([rename("FB", "META")])
    for day in DAYS[:open_days]:
        run.feed([*trading("META", day, 0), tweet("$FB is no more", f"{day}T15:00:00Z")])
    named = [
        (one.symbol, one.posts) for one in run.market.live_signals("now") if one.symbol in ("FB", "META")
    ]
    assert named == [("META", 4 + 1)] * open_days


def test_before_its_first_bar_the_new_symbol_repeats_the_old_ones_p_up(models):
    run = until_the_rename(models, "FB")
    [last] = [one for one in run.signals if one.symbol == "FB" and str(one.day) == "2025-03-03"]
    live = run.feed([rename("FB", "META"), tweet("$META from today")]).live()["META"]
    assert (live.status, live.p_up) == ("ok", last.p_up)


@pytest.mark.parametrize("is_late", [False, True])
def test_a_rename_keeps_the_history_that_the_new_symbol_already_has(models, is_late):
    def windows(*more):
        run = Run(models).feed(price_history(["META", "BAC"]))
        run.feed([("bars", record | {"symbol": "FB"}) for _, record in price_history(["META", "BAC"])[-6::2]])
        run.close("2025-03-03")
        run.feed([] if is_late else more).feed([bar("META", DAYS[0], 100)]).close(DAYS[0])
        signal = run.feed(more if is_late else []).feed([bar("META", DAYS[1], 101)]).close(DAYS[1])["META"]
        last = run.closes[-1].windows
        return signal.status, last.inputs[last.symbols.index("META"), :, :11].tolist()

    assert windows(rename("FB", "META")) == windows()
    assert windows()[0] == "ok"
