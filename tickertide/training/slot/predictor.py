"""Trains the attention LSTM with the hinge loss (equation 5), and calibrates it on days that it has not seen."""

import math
from collections.abc import Callable, Sequence
from itertools import count, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from tickertide.errors import InputError
from tickertide.evaluation.intervals import Estimate, mean
from tickertide.evaluation.outcomes import is_large
from tickertide.kernels.arrays import to_numpy
from tickertide.models.slot.predictor import FEATURES, Predictor, PredictorConfig, initial_weights
from tickertide.streams.progress import Progress
from tickertide.training.slot.stock_days import StockDays

GLOBAL, LOCAL = slice(FEATURES, 2 * FEATURES), slice(2 * FEATURES, 3 * FEATURES)
FEWEST_DAYS = 20

# Chosen by walking forward through the training and validation periods of the paper's three sets.
EPOCHS, BATCH, FEWEST_STEPS, MOST_STEPS = 8, 512, 100, 1500
LEARNING_RATE, PENALTY = 0.005, 1e-3
PUSH = 0.3  # the length of the adversarial step over a whole window, in standard deviations
_FOLD_STARTS = (0.4, 0.6, 0.8)


class Trained(NamedTuple):
    predictor: Predictor
    accuracy: Estimate  # on the large moves of the folds


def is_enough(stock_days: StockDays) -> bool:
    return len(_labelled_days(stock_days)) >= FEWEST_DAYS


def train_predictor(
    stock_days: StockDays,
    config: PredictorConfig,
    *,
    seed: int,
    device: str,
    progress: Progress,
    without: Sequence[slice] = (),
) -> Trained:
    """Walk forward through the days to calibrate, then train on them all. Inputs `without` are never seen."""
    days = _labelled_days(stock_days)
    if not is_enough(stock_days):
        raise InputError(
            f"training needs {FEWEST_DAYS} trading days on which a stock moved by half a percent, among the days "
            f"of the tweets and after a stock's first {config.window + 29} bars; there are {len(days)}"
        )
    starts = [*(days[int(share * len(days))] for share in _FOLD_STARTS), stock_days.days[-1] + 1]
    pasts = [stock_days.through(start - 1) for start in starts]
    total, done = sum(map(_steps, pasts)), count(1)

    def fitted(past: StockDays) -> Predictor:
        return _fit(
            past, config, without, seed, device, lambda: progress("Training the predictor", next(done), total)
        )

    folds = [
        stock_days.between(start, end - 1).seed_scores(fitted(past)).mean(0)
        for past, (start, end) in zip(pasts[:-1], pairwise(starts), strict=True)
    ]
    scores, unseen = np.concatenate(folds), stock_days.between(starts[0], starts[-1])
    slope, intercept = calibrate(scores, unseen.days, unseen.moves > 0, float((stock_days.moves > 0).mean()))
    predictor = fitted(stock_days)
    predictor.config = replace(config, slope=slope, intercept=intercept)
    right = np.where(is_large(unseen.moves), (scores > 0) == (unseen.moves > 0), np.nan)
    return Trained(predictor, mean(unseen.days, right))


def calibrate(
    scores: np.ndarray, days: np.ndarray, rose: np.ndarray, base_rate: float
) -> tuple[float, float]:
    """The slope and intercept of p_up's logit, from out-of-fold `scores` of all moves, small ones included.

    Stocks move together, so the slope's error counts days, and the slope shrinks to 0 as it nears its error.
    """
    base_rate = min(max(base_rate, 0.01), 0.99)
    centred = scores.astype(float) - scores.mean(dtype=float)
    spread = centred @ centred + 1e-9
    slope = centred @ (rose - rose.mean()) / spread
    residuals = centred * (rose - rose.mean() - slope * centred)
    variance = (np.bincount(days - days.min(), residuals) ** 2).sum() / spread**2
    logit_slope = 0.0
    if slope > 0 and slope**2 > variance:  # judged on the straight line, whose error has a closed form
        fitted = LogisticRegression(C=100).fit(centred[:, None] / centred.std(), rose).coef_.item()
        logit_slope = float(fitted / centred.std() * (1 - variance / slope**2))
    return logit_slope, float(np.log(base_rate / (1 - base_rate)) - logit_slope * scores.mean())


def _labelled_days(stock_days: StockDays) -> np.ndarray:
    return np.unique(stock_days.days[is_large(stock_days.moves)])


def _steps(past: StockDays) -> int:
    return min(max(EPOCHS * math.ceil(is_large(past.moves).sum() / BATCH), FEWEST_STEPS), MOST_STEPS)


def _fit(
    past: StockDays,
    config: PredictorConfig,
    without: Sequence[slice],
    seed: int,
    device: str,
    stepped: Callable[[], None],
) -> Predictor:
    torch.manual_seed(seed)
    windows, labels = torch.from_numpy(past.windows), torch.from_numpy(np.sign(past.moves))
    large = torch.from_numpy(np.flatnonzero(is_large(past.moves)))
    scale = windows[large, -1].std(0).clamp(min=1e-4).to(device)
    learned = {
        name: torch.tensor(one, device=device, requires_grad=True)
        for name, one in initial_weights(config, seed).items()
        if name != "scale"
    }
    predictor = Predictor(config, learned | {"scale": scale.clone()})
    for inputs in without:
        predictor.weights["scale"][inputs] = math.inf  # which makes them 0
    optimiser = torch.optim.Adam(learned.values(), LEARNING_RATE, weight_decay=PENALTY, fused=True)
    parts = math.ceil(len(large) / BATCH)
    batches = (batch for _ in count() for batch in large[torch.randperm(len(large))].tensor_split(parts))
    for batch in islice(batches, _steps(past)):
        signs = labels[batch].to(device)
        pushed = _adversarial(predictor, windows[batch].to(device), signs, scale)
        optimiser.zero_grad()
        (1 - signs * predictor(pushed)).relu().mean(1).sum().backward()
        optimiser.step()
        stepped()
    return Predictor(config, {name: to_numpy(one) for name, one in predictor.weights.items()})


def _adversarial(predictor: Predictor, windows: Tensor, signs: Tensor, scale: Tensor) -> Tensor:
    """Each window, pushed a little in the direction that most favours the wrong answer."""
    [slopes] = torch.autograd.grad((-signs * predictor(windows.requires_grad_())).sum(), windows)
    direction = torch.nn.functional.normalize(slopes * scale, dim=(1, 2))
    return windows.detach() + PUSH * scale * direction
