"""Olaniyan, Stamate and Pu's two steps: learn a trusted set, review a focused one, retrain on both."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from tickertide.errors import InputError
from tickertide.models.tagger.teachers import SentimentTeacher
from tickertide.training.tagger.examples import Example
from tickertide.training.tagger.fine_tuning import Schedule, fine_tune, half_precision
from tickertide.training.tagger.labelled_sets import LabelledSet
from tickertide.training.tagger.phrases import invent_opinions
from tickertide.training.tagger.review import apply_review, write_review
from tickertide.training.tagger.scores import sentiment_scores

log = logging.getLogger(__name__)

_FEWEST_TEXTS = 30


@dataclass(frozen=True)
class SentimentRecipe:
    pretrained: str
    step_one: Schedule
    step_two: Schedule
    review_sample: int = 3000
    invented: int = 3500
    device: str = "cpu"


PAPER = SentimentRecipe(
    "FacebookAI/roberta-base", Schedule(epochs=3, rate=5e-5), Schedule(epochs=4, rate=5e-5)
)


def with_sentiment(sets: Sequence[LabelledSet]) -> list[LabelledSet]:
    """The first is step one's trusted set, and the others are the focused ones."""
    usable = [labelled for labelled in sets if _labelled([labelled])]
    if (count := len(_labelled(usable))) < _FEWEST_TEXTS:
        raise InputError(
            f"training needs {_FEWEST_TEXTS} texts with sentiment labels besides the held-back ones, and has "
            f"{count}: add rows, or give one more set with --data"
        )
    return usable


def step_one(sets: Sequence[LabelledSet], recipe: SentimentRecipe) -> SentimentTeacher:
    return _train(_labelled(sets[:1]), sets[:1], recipe.step_one, recipe)


def review(
    teacher: SentimentTeacher, sets: Sequence[LabelledSet], path: Path, recipe: SentimentRecipe
) -> None:
    focused = _labelled(sets[1:] or sets)
    sample = random.Random(0).sample(focused, min(recipe.review_sample, len(focused)))
    with half_precision(recipe.device):
        count = write_review(path, teacher, sample)
    log.info(f"step one disagrees with {count} labels in {len(sample)} texts: see {path}")


def correct(sets: Sequence[LabelledSet], path: Path) -> None:
    log.info(f"{path} changes {apply_review(path, _labelled(sets))} labels")


def step_two(sets: Sequence[LabelledSet], recipe: SentimentRecipe) -> SentimentTeacher:
    """The trusted set counts twice, so that the far larger focused ones do not drown it."""
    examples = _labelled([sets[0], *sets]) + invent_opinions(recipe.invented, recipe.step_two.seed)
    return _train(examples, sets, recipe.step_two, recipe)


def _labelled(sets: Sequence[LabelledSet]) -> list[Example]:
    return [example for labelled in sets for example in labelled.train if example.has_sentiment]


def _train(
    examples: list[Example], sets: Sequence[LabelledSet], schedule: Schedule, recipe: SentimentRecipe
) -> SentimentTeacher:
    torch.manual_seed(schedule.seed)
    teacher = SentimentTeacher(recipe.pretrained).to(recipe.device)
    labels = [
        [-1 if e.sentiment is None else e.sentiment, *(e.mentions.get(s, -1) for s in e.post.symbols)]
        for e in examples
    ]

    def tuning_scores() -> str:
        return "; ".join(str(score) for s in sets for score in sentiment_scores(teacher, s.name, s.tuning))

    loss = partial(torch.nn.functional.cross_entropy, ignore_index=-1, reduction="sum")
    fine_tune(teacher, [teacher.encode(e.post) for e in examples], labels, loss, schedule, tuning_scores)
    return teacher
