import numpy as np
import pytest

from tickertide.errors import InputError
from tickertide.models.slot.predictor import INPUTS, PredictorConfig
from tickertide.training.slot.predictor import GLOBAL, calibrate, train_predictor
from tickertide.training.slot.stock_days import StockDays


def market(seed, skill, days=100, stocks=20):
    """The next move follows the last day's first global input by `skill`, and all stocks share a drift."""
    random = np.random.default_rng(seed)
    windows = random.normal(0, 0.01, (days * stocks, 3, INPUTS)).astype(np.float32)
    drift = random.normal(0.001, 0.01, days).repeat(stocks)
    moves = skill * windows[:, -1, GLOBAL.start] + drift + random.normal(0, 0.01, len(drift))
    return StockDays(
        np.arange(days).repeat(stocks), np.arange(len(moves)) % stocks, windows, moves.astype("f4")
    )


def train(stock_days, **more):
    config = PredictorConfig(window=3, hidden=4, seeds=2)
    return train_predictor(stock_days, config, seed=0, device="cpu", progress=lambda *_: None, **more)


def p_up(predictor, stock_days):
    return stock_days.forecast(predictor).p_up


def test_a_real_pattern_is_learned_and_p_up_means_what_it_says():
    trained, later = train(market(0, skill=1.5)), market(1, skill=1.5, days=400)
    chances, rose = p_up(trained.predictor, later), later.moves > 0
    assert trained.accuracy.low > 0.65
    for side in (chances > 0.65, chances < 0.35):
        assert side.mean() > 0.2
        assert chances[side].mean() == pytest.approx(rose[side].mean(), abs=0.06)


def test_with_nothing_to_learn_p_up_stays_at_the_base_rate():
    past = market(2, skill=0)
    chances = p_up(train(past).predictor, market(3, skill=0))
    assert np.abs(chances - (past.moves > 0).mean()).mean() < 0.02


def test_an_ablated_input_cannot_reach_the_score():
    trained, later = train(market(0, skill=1.5), without=[GLOBAL]), market(1, skill=1.5)
    before = later.seed_scores(trained.predictor)
    later.windows[..., GLOBAL] *= -1
    assert (later.seed_scores(trained.predictor) == before).all()
    assert trained.accuracy.value < 0.58


def test_calibration_counts_days_as_its_evidence_not_stocks():
    scores, rose = (
        np.array([1, 1, 1, 1, 1, -1, -1, -1, -1, -1.0]),
        np.array([1, 1, 1, 0, 0, 1, 1, 0, 0, 0]) > 0,
    )
    scores, rose = scores.repeat(500), rose.repeat(500)
    assert calibrate(scores, np.arange(5000), rose, 0.5)[0] == pytest.approx(0.4, abs=0.01)
    assert calibrate(scores, np.arange(5000) // 500, rose, 0.5) == (0, 0)
    assert calibrate(-scores, np.arange(5000), rose, 0.5) == (0, 0)


def test_too_few_days_say_so():
    with pytest.raises(InputError, match=r"needs 20 trading days.*there are 12"):
        train(market(0, skill=1, days=12))
