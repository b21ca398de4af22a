"""Trains the attention LSTM with the hinge loss (equation 5), and calibrates it on days that it has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from tickertide.errors import InputError
from tickertide.models.predictor import Predictor, PredictorConfig

RISE, FALL = 0.0055, -0.005  # the paper trains on moves past these
FEWEST_DAYS = 60
_FOLD_STARTS = (0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True)
class Recipe:
    epochs: int = 12  # at most
    batch: int = 512
    learning_rate: float = 0.005
    penalty: float = 1e-3


class Examples(NamedTuple):
    """Stock-days in time order: the window at a close, and the next trading day's adjusted return."""

    days: np.ndarray  # [N]
    windows: np.ndarray  # [N, window, 33]
    moves: np.ndarray  # [N]

    def where(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(column[chosen] for column in self))

    @property
    def large(self) -> np.ndarray:
        return (self.moves >= RISE) | (self.moves <= FALL)


def train_predictor(
    examples: Examples,
    config: PredictorConfig,
    *,
    seed: int,
    device: str,
    progress: Callable[[str, int, int], None],
    recipe: Recipe = Recipe(),
) -> tuple[Predictor, dict[str, float]]:
    """Walk forward through the days to choose the epochs and calibrate, then train on them all."""
    days = np.unique(examples.days[examples.large])
    if len(days) < FEWEST_DAYS:
        raise InputError(
            f"training needs {FEWEST_DAYS} trading days on which a stock with {config.window + 29} days of prices "
            f"behind it moved by half a percent, from the first tweet on; these files have {len(days)}"
        )
    edges = [days[int(share * len(days))] if share < 1 else examples.days[-1] + 1 for share in _FOLD_STARTS]
    folds = []
    for fold, (start, end) in enumerate(pairwise(edges)):
        ahead = torch.from_numpy(examples.windows[(examples.days >= start) & (examples.days < end)]).to(
            device
        )
        scores = []
        for predictor in _epochs(examples.where(examples.days < start), config, recipe, seed, device):
            with torch.no_grad():
                scores.append(
                    torch.cat([predictor(part).mean(0) for part in ahead.split(8192)]).cpu().numpy()
                )
            progress("Walking forward", fold * recipe.epochs + len(scores), (len(edges) - 1) * recipe.epochs)
        folds.append(np.stack(scores))
    by_epoch, unseen = np.concatenate(folds, 1), examples.where(examples.days >= edges[0])
    hinge = np.maximum(0, 1 - by_epoch * np.sign(unseen.moves))[:, unseen.large].mean(1)
    best = int(hinge.argmin())

    for epoch, predictor in enumerate(_epochs(examples, config, recipe, seed, device)):  # noqa: B007
        progress("Training the predictor", epoch + 1, best + 1)
        if epoch == best:
            break
    slope, intercept = calibrate(by_epoch[best], unseen, float((examples.moves > 0).mean()))
    predictor.config = replace(config, slope=slope, intercept=intercept)
    right = (by_epoch[best] > 0) == (unseen.moves > 0)
    return predictor, {
        "epochs": best + 1,
        "walk_forward_accuracy": float(right[unseen.large].mean()),
        "slope": slope,
    }


def calibrate(scores: np.ndarray, unseen: Examples, base_rate: float) -> tuple[float, float]:
    """The slope and intercept of p_up's logit, from all moves, small ones included.

    Stocks move together, so the slope's error counts days, and the slope shrinks to 0 as it nears its error.
    """
    base_rate = min(max(base_rate, 0.01), 0.99)
    centred, rose = scores - scores.mean(), (unseen.moves > 0).astype(float)
    spread = centred @ centred + 1e-9
    slope = centred @ rose / spread
    residuals = centred * (rose - rose.mean() - slope * centred)
    variance = (np.bincount(unseen.days - unseen.days.min(), residuals) ** 2).sum() / spread**2
    shrunk = slope * max(0, 1 - variance / slope**2) if slope > 0 else 0.0
    logit_slope = float(shrunk / (base_rate * (1 - base_rate)))
    return logit_slope, float(np.log(base_rate / (1 - base_rate)) - logit_slope * scores.mean())


def _epochs(
    examples: Examples, config: PredictorConfig, recipe: Recipe, seed: int, device: str
) -> Iterator[Predictor]:
    """The same predictor after each epoch."""
    torch.manual_seed(seed)
    large = examples.where(examples.large)
    windows, labels = (
        torch.from_numpy(large.windows).to(device),
        torch.from_numpy(np.sign(large.moves)).to(device),
    )
    predictor = Predictor(config).to(device)
    predictor.scale.copy_(windows[:, -1].std(0).clamp(min=1e-4))
    optimiser = torch.optim.Adam(predictor.parameters(), recipe.learning_rate, weight_decay=recipe.penalty)
    for _ in range(recipe.epochs):
        for batch in torch.randperm(len(windows)).split(recipe.batch):
            optimiser.zero_grad()
            (1 - labels[batch] * predictor(windows[batch])).relu().mean(1).sum().backward()
            optimiser.step()
        yield predictor
