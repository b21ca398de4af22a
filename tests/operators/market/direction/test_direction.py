import numpy as np
import pytest

from tests.markets import Run, bar, filler, price_history, tweet
from tickertide.operators.market.direction import queries
from tickertide.operators.market.direction.queries import Queries

STOCKS = ["AAPL", "BAC", "NEWCO", "XOM"]


def softmax(scores):
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def tweets(count):
    return [tweet(f"${STOCKS[n % 4]} {filler(n)}", author=str(n)) for n in range(count)]


def with_history(models):
    run = Run(models).feed(price_history(STOCKS))
    run.close("2025-03-03")
    return run


def test_streaming_state_equals_equations_8_to_10_over_the_whole_day(models):
    run, embeddings = with_history(models), []
    run.feed([bar(symbol, "2025-03-04", 98 + n) for n, symbol in enumerate(STOCKS)])
    posts = tweets(300)
    for start, end in zip([0, 1, 3, 200, 210, 290], [1, 3, 200, 210, 290, 300], strict=True):
        batch = run.annotator(run.numbered(posts[start:end])).batch
        embeddings.append(batch.embeddings)
        run.fold(batch)
        live = run.live()
    closed = run.close()
    inputs = run.closes[-1].windows.inputs[:, -1].astype(np.float64)

    embedder, day = models.embedder, np.concatenate(embeddings).astype(np.float64)
    stocks = np.array(
        [
            embedder.stocks[embedder.symbols.index(one)] if one != "NEWCO" else embedder.stocks.mean(0)
            for one in STOCKS
        ]
    )
    prices = inputs[:, :11]
    shares = softmax(day.mean(0) @ stocks.T)  # equation 8
    summaries = softmax(stocks @ day.T) @ day  # equation 9
    local = softmax(summaries @ stocks.T) @ prices  # equation 10
    np.testing.assert_allclose(inputs[:, 11:22], np.tile(shares @ prices, (4, 1)), atol=1e-6)
    np.testing.assert_allclose(inputs[:, 22:], local, atol=1e-6)
    for signals in (live, closed):
        np.testing.assert_allclose([signals[one].attention for one in STOCKS], shares, atol=1e-5)
    assert [live[one].score for one in STOCKS] == pytest.approx(
        [closed[one].score for one in STOCKS], abs=1e-5
    )


@pytest.mark.parametrize("slice_size", [1 << 18, 1])
def test_rebuilds_in_one_go_or_in_slices_keep_every_tweet_in_the_state(models, monkeypatch, slice_size):
    monkeypatch.setattr(queries, "_SLICE", slice_size)
    run, stocks = Run(models), models.embedder.stocks
    running = Queries(stocks, "cpu")
    for part in np.array_split(np.array(tweets(200), object), 50):
        [day] = run.feed(part.tolist()).market.state.days.values()
        state, whole = (
            running.so_far(day.direction.tweets),
            Queries(stocks, "cpu").so_far(day.direction.tweets),
        )
        np.testing.assert_allclose(
            *(one.weighted / one.normaliser[:, None] for one in (state, whole)), atol=1e-5
        )


def test_a_signal_says_where_its_stocks_embedding_comes_from(models):
    run = with_history(models).feed([*tweets(20), *(bar(symbol, "2025-03-04", 101) for symbol in STOCKS)])
    first = run.feed([tweet("$OTHER has no prices")]).close()
    assert [first[one].embedding for one in ("AAPL", "NEWCO", "OTHER")] == ["trained", "average", None]
    assert run.feed([bar("NEWCO", "2025-03-05", 101)]).close("2025-03-05")["NEWCO"].embedding == "mentions"


def test_the_score_is_the_predictors_on_the_whole_window(models):
    run = with_history(models).feed([*tweets(20), *(bar(symbol, "2025-03-04", 101) for symbol in STOCKS)])
    signals = run.close()
    expected = models.predictor(run.closes[-1].windows.inputs).mean(0)
    assert [signals[one].score for one in STOCKS] == pytest.approx(expected.tolist(), abs=1e-5)
    assert all(0 < signal.p_up < 1 and signal.status == "ok" for signal in signals.values())


def test_a_day_without_tweets_attends_evenly(models):
    signals = with_history(models).feed([bar(symbol, "2025-03-04", 101) for symbol in STOCKS]).close()
    assert {(signal.attention, tuple(signal.peers)) for signal in signals.values()} == {(0.25, ())}


def test_live_p_up_repeats_the_last_close_until_a_bar_comes(models):
    run = with_history(models)
    last = run.signals[-4]
    live = run.feed(tweets(8)).live()["AAPL"]
    assert (live.p_up, live.score, live.price_time, live.posts) == (last.p_up, last.score, last.time, 2)
    assert live.attention != last.attention
    moved = run.feed([bar("AAPL", "2025-03-04T15:00:00Z", 93, interval="1m")]).live()["AAPL"]
    assert (moved.price, str(moved.price_time)) == (93, "2025-03-04 15:01:00+00:00")
    assert moved.score != last.score


def test_live_signals_go_on_while_the_day_before_waits_for_its_mark(models):
    run = with_history(models).feed([bar(symbol, "2025-03-04", 101) for symbol in STOCKS])
    provisional = run.live()["AAPL"]
    evening = run.feed([tweet("$AAPL after hours", "2025-03-04T21:05:00Z")]).live()["AAPL"]
    assert (str(evening.day), evening.p_up) == ("2025-03-05", provisional.p_up)
    closed = run.close()["AAPL"]
    assert run.live()["AAPL"].p_up == closed.p_up


def test_status_names_what_is_wrong_with_a_stocks_prices(models):
    run = with_history(models).feed(
        [bar("YOUNG", "2025-03-04", 5), bar("BAC", "2025-03-04", 99), tweet("$AAPL $NONE")]
    )
    signals = run.close()
    assert {symbol: signal.status for symbol, signal in signals.items()} == {
        "AAPL": "no_bar",
        "BAC": "ok",
        "NONE": "no_prices",
        "YOUNG": "warming_up",
    }
    assert [symbol for symbol, signal in signals.items() if signal.p_up is not None] == ["BAC"]
    assert run.market.state.tallies["missing_bars"] == 3


def test_after_an_unplanned_closure_the_next_day_has_signals(models):
    run = with_history(models).feed([tweet("$AAPL no trading today")])
    assert run.close()["AAPL"].status == "no_bar"
    assert run.market.state.tallies["days_without_bars"] == 1
    assert run.feed([bar("AAPL", "2025-03-05", 101)]).close("2025-03-05")["AAPL"].status == "ok"


def test_history_that_comes_late_gives_a_new_stock_its_p_up_and_changes_no_closed_signal(models):
    run = with_history(models)
    before = list(run.signals)
    run.feed([*price_history(["LATE"]), bar("LATE", "2025-03-04T15:00:00Z", 100, interval="1m")])
    assert run.live()["LATE"].p_up is not None
    assert run.signals == before


def test_an_unseen_stock_gets_an_embedding_from_its_mentions_at_a_close(models):
    run = with_history(models).feed(tweets(40))
    assert run.live()["NEWCO"].peers == []
    run.close()
    assert run.feed([tweet("$NEWCO again", "2025-03-05T15:00:00Z")]).live()["NEWCO"].peers


def test_days_that_the_model_learned_from_are_flagged(models):
    assert (
        Run(models).feed([bar("AAPL", "2015-03-04", 100)]).close("2015-03-04")["AAPL"].status
        == "warming_up,in_sample"
    )
