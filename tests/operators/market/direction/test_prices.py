import numpy as np
import pytest

from tests.markets import Run, bar, price_history, trading_days

DAYS = trading_days(45, "2025-03-04")


def features(models, records):
    run = Run(models).feed(records)
    signal = run.close()["A"]
    return run.closes[-1].windows.inputs[0, :, :11], signal


def minute(time, close, **more):
    return bar("A", f"2025-03-04T{time}:00Z", close, interval="1m", **more)


def test_features_are_those_of_the_papers_table_on_adjusted_closes(models):
    dice = np.random.default_rng(0)
    close = 100 * np.exp(dice.normal(0, 0.02, 45).cumsum())
    adjusted, first = close * np.linspace(0.9, 1, 45), close * dice.uniform(0.995, 1.005, 45)
    got, _ = features(
        models,
        [
            bar("A", DAYS[t], float(close[t]), open=float(first[t]), adj_close=float(adjusted[t]))
            for t in range(45)
        ],
    )
    for row, t in zip(got, range(45 - len(got), 45), strict=True):
        moves = [first[t] / close[t], 1.01, 0.99, *[adjusted[t] / adjusted[t - 1]] * 2]
        means = [adjusted[t + 1 - days : t + 1].mean() / adjusted[t] for days in range(5, 31, 5)]
        np.testing.assert_allclose(row, np.array(moves + means) - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("raw", "adjusted", "action"),
    [(True, False, True), (True, True, False), (True, True, True), (False, False, True), (False, True, True)],
)
def test_a_split_given_in_any_way_or_in_two_is_no_move(models, raw, adjusted, action):
    records = [
        bar("A", day, 400 if raw and day < DAYS[-3] else 100, **({"adj_close": 100} if adjusted else {}))
        for day in DAYS
    ]
    got, signal = features(
        models, records + [("bars", {"symbol": "A", "time": str(DAYS[-3]), "split": 4})] * action
    )
    np.testing.assert_allclose(got[:, 3:], 0, atol=1e-6)
    assert signal.status == "ok"


@pytest.mark.parametrize("adjusted", [False, True])
def test_a_dividend_counts_once(models, adjusted):
    records = [
        bar("A", day, 100 if day < DAYS[-1] else 98, **({"adj_close": 98} if adjusted else {}))
        for day in DAYS
    ]
    got, _ = features(models, [*records, ("bars", {"symbol": "A", "time": str(DAYS[-1]), "dividend": 2})])
    np.testing.assert_allclose(got[:, 3:], 0, atol=1e-6)


def test_a_split_sized_jump_with_no_action_is_flagged(models):
    _, signal = features(models, [bar("A", day, 400 if day < DAYS[-3] else 100) for day in DAYS])
    assert signal.status == "price_jump"


def test_a_split_that_nobody_told_of_moves_no_other_stocks_score(models):
    def closes(*odd):
        return Run(models).feed([*price_history(["AAPL", "XOM"], 45, str(DAYS[-1])), *odd]).close(DAYS[-1])

    steady = [bar("A", day, 400) for day in DAYS[:-1]] + [bar("A", DAYS[-1], 100)]
    untold, told = (
        closes(*steady),
        closes(*steady, ("bars", {"symbol": "A", "time": str(DAYS[-1]), "split": 4})),
    )
    assert (untold["A"].status, told["A"].status) == ("price_jump", "ok")
    for one in ("AAPL", "XOM"):
        assert untold[one].p_up == pytest.approx(told[one].p_up, abs=0.001)


def test_minutes_make_the_days_bar_in_any_order_and_with_revisions(models):
    minutes = [
        minute("20:59", 102),
        minute("16:00", 100, high=150),
        minute("14:30", 99),
        minute("16:00", 100, high=104),
        minute("21:05", 50),
        minute("13:00", 50),
    ]
    got, signal = features(models, price_history(["A"]) + minutes)
    np.testing.assert_allclose(got[-1, :3], np.array([99, 104, 99 * 0.99]) / 102 - 1, atol=1e-6)
    assert signal.price == 102


def test_the_last_daily_bar_overrides_earlier_ones_and_the_minutes(models):
    run = Run(models).feed(
        [bar("A", DAYS[-1], 90), minute("15:00", 95), bar("A", DAYS[-1], 101), minute("20:59", 97)]
    )
    assert run.close()["A"].price == 101
    assert run.market.state.tallies["revised_bars"] == 1
