"""Outcomes, scores and their intervals, against figures worked out by hand."""

import json

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import brier_score_loss, matthews_corrcoef

from tests.markets import bar, trading_days
from tickertide.errors import InputError
from tickertide.evaluation.forecasts import Forecasts, Scored, read_signals
from tickertide.evaluation.intervals import mean
from tickertide.evaluation.outcomes import read_outcomes
from tickertide.operators.trading_days import to_day

DATES = trading_days(5)
DAYS = np.array([to_day(one) for one in DATES])


def action(symbol, day, **what):
    return "bars", {"symbol": symbol, "time": str(day), **what}


@pytest.mark.parametrize(
    "records",
    [
        [bar("A", DATES[0], 100), bar("A", DATES[1], 25.5), action("A", DATES[1], split=4)],
        [bar("A", DATES[0], 100, adj_close=25), bar("A", DATES[1], 25.5, adj_close=25.5, split=4)],
        [bar("A", DATES[0], 25), bar("A", DATES[1], 25.5, split=4)],
        [bar("A", DATES[0], 100), bar("A", DATES[1], 101, dividend=1)],
        [bar("OLD", DATES[0], 100), bar("A", DATES[1], 102), action("OLD", DATES[1], renamed="A")],
    ],
)
def test_an_action_is_no_return(history_of, records):
    with history_of(records) as history:
        outcomes = read_outcomes(history, 0)
    symbol = np.array([records[0][1]["symbol"]])
    assert outcomes.moves(DAYS[1:2], symbol) == pytest.approx([0.02])


def test_a_trade_enters_at_the_next_open_and_leaves_at_the_first_open_after(history_of):
    opens = {0: 100, 1: 110, 2: 121, 4: 60.5}
    records = [bar("A", DATES[number], 1.1 * price, open=price) for number, price in opens.items()]
    with history_of(records) as history:
        outcomes = read_outcomes(history, 0)
    np.testing.assert_allclose(outcomes.held(DAYS, np.array(["A"] * 5)), [0.1, 0.1, -0.5, np.nan, 0.1])
    np.testing.assert_allclose(outcomes.moves(DAYS, np.array(["A"] * 5)), [np.nan, 0.1, 0.1, np.nan, np.nan])
    assert np.isnan(outcomes.moves(DAYS[1:3] + np.array([700, 0]), np.array(["A", "B"]))).all()


def scored(scores, moves):
    days, stocks = np.indices(np.shape(scores)).reshape(2, -1)
    scores, moves = np.ravel(scores).astype(float), np.ravel(moves)
    return Scored(Forecasts(DAYS[days], stocks, scores, 1 / (1 + np.exp(-scores))), moves, moves)


def test_the_measures_are_the_textbook_ones():
    scores, noise = np.random.default_rng(0).normal(size=(2, 5, 30))
    moves = 0.01 * (scores + noise)
    result, rose = scored(scores, moves), moves.ravel() > 0
    assert result.accuracy().value == np.mean((scores > 0) == (moves > 0))
    assert result.mcc().value == pytest.approx(matthews_corrcoef(rose, scores.ravel() > 0))
    assert result.brier().value == pytest.approx(brier_score_loss(rose, result.forecasts.p_up))
    assert result.rank_ic().value == pytest.approx(
        np.mean([spearmanr(*day)[0] for day in zip(scores, moves, strict=True)])
    )


def test_the_papers_labels_leave_out_small_moves():
    assert scored([[1] * 4], [[0.0054, 0.0055, -0.0049, -0.005]]).large().moves.tolist() == [0.0055, -0.005]


def test_the_long_short_book_pays_for_what_it_trades():
    rising, moves = [1, 2, 3, 4, 5], [-0.01, 0.5, 0.5, 0.5, 0.02]
    trading = scored([rising, rising, rising[::-1], [0] * 5], [moves] * 4).trading
    assert trading.traded.tolist() == [2, 0, 4, 2]
    assert trading.net(0.001) == pytest.approx([0.028, 0.03, -0.034, -0.002])


def test_an_interval_does_not_narrow_when_a_days_stocks_only_repeat_each_other():
    values = np.random.default_rng(0).normal(size=100)
    alone, repeated = mean(np.arange(100), values), mean(np.arange(100).repeat(50), values.repeat(50))
    assert repeated == pytest.approx(alone)
    assert alone.high - alone.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert mean(np.arange(3), values[:3]).written(".1f") == f"{values[:3].mean():.1f}"


def signals_file(folder, *signals):
    path = folder / "signals.jsonl"
    path.write_text(
        "".join(json.dumps({"symbol": "A", "day": "2025-02-28", **one}) + "\n" for one in signals)
    )
    return path


def test_only_final_signals_out_of_sample_count_and_each_once(tmp_path):
    path = signals_file(
        tmp_path,
        {"score": 1},
        {"score": 2},
        {"score": 3, "kind": "live"},
        {"symbol": "b", "p_up": 0.4},
        {"symbol": "C", "score": 1, "status": "price_jump,in_sample"},
        {"symbol": "D", "score": None},
    )
    forecasts, in_sample = read_signals(path)
    assert (forecasts.symbols.tolist(), in_sample) == (["A", "B"], 1)
    assert forecasts.scores == pytest.approx([2, -0.1])
    assert forecasts.days.tolist() == [DAYS[-1]] * 2


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ({"p_up": 54}, "jsonl:1 is not a signal: p_up"),
        ({"score": 1, "day": "2025-03-01"}, "not a trading day"),
        ({"score": 1, "status": "in_sample"}, "was trained on"),
        ({}, "no close signal"),
    ],
)
def test_a_file_that_cannot_be_scored_says_why(tmp_path, signal, message):
    with pytest.raises(InputError, match=message):
        read_signals(signals_file(tmp_path, signal))
