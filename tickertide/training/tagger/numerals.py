"""Jiang, Chen and Wu's numeral attachment, with FinNum-1's categories learned in the same passes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn import functional

from tickertide.errors import InputError
from tickertide.models.tagger.passages import CATEGORIES
from tickertide.models.tagger.teachers import NumeralTeacher, Pass, Settings
from tickertide.training.tagger.examples import Example, fingerprint
from tickertide.training.tagger.fine_tuning import Schedule, fine_tune
from tickertide.training.tagger.labelled_sets import LabelledSet
from tickertide.training.tagger.phrases import invent_levels
from tickertide.training.tagger.scores import numeral_scores

_UNATTACHED, _ATTACHED = len(CATEGORIES), len(CATEGORIES) + 1  # labels after the categories'


@dataclass(frozen=True)
class NumeralRecipe:
    pretrained: str
    schedule: Schedule
    normalise: bool = False
    invented: int = 400
    device: str = "cpu"


RUNS = {
    "xlm-roberta": NumeralRecipe("FacebookAI/xlm-roberta-base", Schedule(epochs=5, rate=8e-5)),
    "bert": NumeralRecipe("google-bert/bert-base-uncased", Schedule(epochs=5, rate=8e-5), normalise=True),
}


def train_numerals(sets: Sequence[LabelledSet], recipe: NumeralRecipe) -> NumeralTeacher:
    torch.manual_seed(recipe.schedule.seed)
    rng = random.Random(recipe.schedule.seed)
    teacher = NumeralTeacher(recipe.pretrained, Settings(recipe.normalise)).to(recipe.device)
    public = [(example, None) for example in merged([e for s in sets for e in s.train if e.has_numerals])]
    invented = [(example, 1) for example in invent_levels(recipe.invented, recipe.schedule.seed)]
    passes: list[Pass] = []
    labels: list[list[int]] = []
    for example, most in public + invented:
        post = example.post
        found = [(symbol, at) for symbol, at in example.attached if symbol in post.symbols and at >= 0]
        pairs = rng.sample(found, min(most or len(found), len(found)))
        if not pairs and example.categories:
            pairs = [(rng.choice(post.symbols or [""]), rng.choice(list(example.categories)))]
        passes += teacher.encode(post, pairs)
        categories = [example.categories.get(at, -1) for at in range(len(post.figures))]
        for symbol, at in pairs:
            attached = example.attached.get((symbol, at))
            labels.append([-1 if attached is None else _UNATTACHED + attached, *categories])

    if not passes:
        raise InputError("no set has numeral labels left to train on: give one more with --data")

    # The paper's class weights: the inverse of each class's share.
    counts = [max(sum(row[0] == label for row in labels), 1) for label in (_UNATTACHED, _ATTACHED)]
    weights = [sum(counts) / (2 * count) for count in counts]

    def loss(logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        is_pair = wanted >= _UNATTACHED
        attached = wanted[is_pair] == _ATTACHED
        of_pairs = functional.binary_cross_entropy_with_logits(
            logits[is_pair, 0],
            attached.float(),
            torch.where(attached, weights[1], weights[0]),
            reduction="sum",
        )
        of_figures = functional.cross_entropy(
            logits[~is_pair, 1:], wanted[~is_pair], ignore_index=-1, reduction="sum"
        )
        return of_pairs + 0.5 * of_figures

    def tuning_scores() -> str:
        return "; ".join(str(score) for s in sets for score in numeral_scores(teacher, s.name, s.tuning))

    fine_tune(teacher, passes, labels, loss, recipe.schedule, tuning_scores)
    return teacher


def merged(examples: Sequence[Example]) -> list[Example]:
    """The two FinNum sets share many tweets. Give each one example with both sets' labels."""
    joined: dict[tuple, Example] = {}
    for example in examples:
        post = example.post
        key = fingerprint(post.text), tuple(post.symbols), tuple(figure.value for figure in post.figures)
        known = joined.get(key, example)
        joined[key] = replace(
            known,
            attached=known.attached | example.attached,
            categories=known.categories | example.categories,
        )
    return list(joined.values())
