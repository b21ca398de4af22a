"""What SLOT is compared with, each trained on the days that SLOT learned from."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tickertide.evaluation.forecasts import Forecasts
from tickertide.evaluation.outcomes import is_large
from tickertide.evaluation.studies.direction_tables import quarters
from tickertide.evaluation.studies.signals import PRICES_ALONE, SLOT
from tickertide.models.slot.predictor import FEATURES, Predictor
from tickertide.operators.trading_days import to_date
from tickertide.streams.progress import Progress
from tickertide.training.slot.predictor import GLOBAL, LOCAL, is_enough, train_predictor
from tickertide.training.slot.stock_days import StockDays

_ABLATIONS = {
    "SLOT-G, no global trend": [GLOBAL],
    "SLOT-L, no local trend": [LOCAL],
    PRICES_ALONE: [GLOBAL, LOCAL],
}
_LOGISTIC_C = 0.01  # the inverse of its penalty


def train_baselines(
    slot: Predictor,
    stock_days: StockDays,
    learned: int,
    ahead: StockDays,
    test: StockDays,
    seed: int,
    device: str,
    progress: Progress,
) -> tuple[dict[str, Forecasts], dict[str, Forecasts]] | None:
    """Each baseline's forecasts of `test`, and two methods' of `ahead`, walking forward. None with too few days."""
    if not is_enough(past := stock_days.through(learned)):
        return None

    def fit(known: StockDays, name: str) -> Predictor:
        def labelled(label: str, done: int, total: int) -> None:
            progress(f"{name}, through {to_date(known.days[-1])}: {label}", done, total)

        without = _ABLATIONS.get(name, [])
        return train_predictor(
            known, slot.config, seed=seed, device=device, progress=labelled, without=without
        ).predictor

    ablations = {name: fit(past, name) for name in _ABLATIONS}
    simple = {"Logistic regression": _logistic(past, test), "Base rate": _base_rate(past, test)}
    walked = {
        name: _walk(first, stock_days, ahead, partial(fit, name=name))
        for name, first in ((SLOT, slot), (PRICES_ALONE, ablations[PRICES_ALONE]))
    }
    return {name: test.forecast(one) for name, one in ablations.items()} | simple, walked


def _walk(
    predictor: Predictor, stock_days: StockDays, ahead: StockDays, fit: Callable[[StockDays], Predictor]
) -> Forecasts:
    parts: list[Forecasts] = []
    for days in quarters(ahead.days).values():
        predictor = fit(stock_days.through(days[0] - 1)) if parts else predictor
        parts.append(ahead.between(days[0], days[-1]).forecast(predictor))
    return Forecasts.joined(parts)


def _logistic(past: StockDays, test: StockDays) -> Forecasts:
    """On the window of a stock's own features, as in the paper. Its chances are not calibrated on all days."""
    large = is_large(past.moves)
    known, asked = (one.windows[..., :FEATURES].reshape(len(one), -1) for one in (past, test))
    model = make_pipeline(StandardScaler(), LogisticRegression(C=_LOGISTIC_C, max_iter=1000))
    scores = model.fit(known[large], past.moves[large] > 0).decision_function(asked)
    return Forecasts(test.days, test.symbols, scores, expit(scores))


def _base_rate(past: StockDays, test: StockDays) -> Forecasts:
    p_up = np.full(len(test), (past.moves > 0).mean())
    return Forecasts(test.days, test.symbols, p_up - 0.5, p_up)
