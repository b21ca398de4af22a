"""Gathers what the tagger is trained on: labelled sets, posts that the teachers judge, and invented posts."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tickertide.errors import InputError
from tickertide.models.folder import ModelFolder
from tickertide.models.tagger.passages import Passage
from tickertide.models.tagger.tagger import Tagger
from tickertide.training.tagger.examples import fingerprint
from tickertide.training.tagger.labelled_sets import LabelledSet
from tickertide.training.tagger.numerals import merged
from tickertide.training.tagger.phrases import invent_levels, invent_opinions
from tickertide.training.tagger.scores import NEGATIVE, POSITIVE
from tickertide.training.tagger.targets import TrainingPost, can_splice, spliced, with_a_stock
from tickertide.training.tagger.teacher_answers import (
    Answers,
    meanings,
    recall_numerals,
    recall_sentiment,
    teach_numerals,
    teach_sentiment,
)
from tickertide.training.tagger.variants import related_words, reworded, scrambled

_VARIANTS_A_POST = 20  # at most
_LEAST_DOUBT = 0.03  # a tagger can be sure and wrong, so every text has some chance to be judged
_REAL_ODDS = 2.5  # of a real post over a variant that is doubted as much


class Amounts(NamedTuple):
    """Posts that the teachers judge, and posts made up afresh for each epoch."""

    tweets: int = 12_000
    news: int = 14_000
    scrambled: int = 26_000
    candidates: int = 400_000  # more variants, which compete with the remaining real posts to be `doubted`
    doubted: int = 160_000
    numerals: int = 4_000
    opinions: int = 20_000
    levels: int = 8_000
    spliced: int = 4_000


@dataclass(frozen=True)
class TrainingMix:
    labelled: list[TrainingPost]
    unlabelled: list[TrainingPost]
    variants: list[TrainingPost]  # and the doubted posts: these teach sentiment alone
    amounts: Amounts

    def epoch(self, seed: int) -> list[TrainingPost]:
        """Posts labelled for sentiment come twice, the second time with a stock put in if they name none."""
        rng = random.Random(seed)
        opinions = [one for one in self.labelled if one.text.max() == 1 or (one.mentions == 1).any()]
        again = [one if one.post.spans else with_a_stock(one, rng) for one in opinions]
        invented = invent_opinions(self.amounts.opinions, seed) + invent_levels(self.amounts.levels, seed)
        made_up = [TrainingPost.blank(example.post).take_labels(example) for example in invented]
        halves = [item for item in self.labelled + self.unlabelled if can_splice(item)]
        if len(halves) > 1:
            made_up += [
                spliced(rng.choice(halves), rng.choice(halves), rng) for _ in range(self.amounts.spliced)
            ]
        return self.labelled + again + self.unlabelled + self.variants + made_up

    def opinions(self) -> list[Passage]:
        """The real posts that take a side, or all of them if none does."""
        real = self.labelled + self.unlabelled
        return [
            one.post for one in [one for one in real if one.text[[POSITIVE, NEGATIVE]].max() > 0.5] or real
        ]


def gather(
    sets: Sequence[LabelledSet],
    tweets: Sequence[Passage],
    news: Sequence[Passage],
    teachers: ModelFolder,
    answers: Answers,
    amounts: Amounts,
    sentence_encoder: str,
    *,
    adapt: bool,
) -> TrainingMix:
    """Where the folder lacks a teacher, the labels alone teach its task; to `adapt`, the folder's tagger helps."""
    training = [example for labelled in sets for example in labelled.train]
    if not training:
        raise InputError(
            "no labelled text is left to train on once the test part is held back: add more rows"
        )
    examples = [e for e in training if e.has_sentiment and not e.has_numerals]
    examples += merged([e for e in training if e.has_numerals])
    labelled = [TrainingPost.blank(example.post) for example in examples]
    unjudged = [e.post for e in training if not (e.has_sentiment or e.has_numerals)]
    unlabelled = [
        TrainingPost.blank(post) for post in (*unjudged, *tweets[: amounts.tweets], *news[: amounts.news])
    ]
    silent = [item for item, e in zip(labelled, examples, strict=True) if not e.has_sentiment]
    spare, variants = [*tweets[amounts.tweets :], *news[amounts.news :]], []
    tagger = cache(lambda: Tagger(teachers.part("tagger")))

    if "sentiment" in teachers.parts:
        rng = random.Random(0)
        related = related_words(
            [*(e.post for e in training), *news], lambda words: meanings(words, sentence_encoder, answers)
        )

        def either(post: Passage, pool: Sequence[Passage], rng: random.Random) -> Passage:
            return scrambled(post, pool, rng) if rng.random() < 0.4 else reworded(post, related, rng)

        posts = list(_variants(sets, amounts.scrambled, scrambled, rng))
        candidates = list(_variants(sets, amounts.candidates, either, rng))
        posts += _doubted(spare, candidates, tagger())[: amounts.doubted]
        variants = [TrainingPost.blank(post) for post in posts]
        teach_sentiment(silent + unlabelled + variants, teachers.part("sentiment"), answers)
    elif adapt:  # on variants of the labelled posts, the old answers would fight the new labels
        variants = [TrainingPost.blank(post) for post in spare[: amounts.doubted]]
        recall_sentiment(silent + unlabelled + variants, tagger())

    if adapt or "numerals" in teachers.parts:
        partly_labelled = [one for one, e in zip(labelled, examples, strict=True) if e.has_numerals]
        others = [one for one, e in zip(labelled, examples, strict=True) if not e.has_numerals] + unlabelled
        others = [item for item in others if item.pairs.size and "$" in item.post.text]
        others.sort(key=lambda item: fingerprint(item.post.text[::-1]))
        asked = [item for item in partly_labelled if item.pairs.size] + others[: amounts.numerals]
        if "numerals" in teachers.parts:
            teach_numerals(asked, teachers.part("numerals"), answers)
        else:
            recall_numerals(asked, tagger())

    for item, example in zip(labelled, examples, strict=True):
        item.take_labels(example)
    if adapt:  # its sentence vectors stay the targets
        real = labelled + unlabelled
        for item, vector in zip(real, tagger().read([one.post for one in real]).vectors, strict=True):
            item.vector[:] = vector
    return TrainingMix(labelled, unlabelled, variants, amounts)


def _variants(
    sets: Sequence[LabelledSet],
    count: int,
    vary: Callable[[Passage, Sequence[Passage], random.Random], Passage],
    rng: random.Random,
) -> Iterator[Passage]:
    """The sentiment sets take turns. A variant that comes out as a held-back text is dropped."""
    held_out = {fingerprint(e.post.text) for one in sets for e in one.tuning + one.test}
    pools = [[e.post for e in one.train] for one in sets if any(e.has_sentiment for e in one.train)]
    for index in range(min(count, _VARIANTS_A_POST * sum(map(len, pools)))):
        pool = pools[index % len(pools)]
        post = vary(rng.choice(pool), pool, rng)
        if fingerprint(post.text) not in held_out:
            yield post


def _doubted(real: list[Passage], variants: list[Passage], tagger: Tagger) -> list[Passage]:
    """All of them in a random order, with those that `tagger` is unsure of towards the front.

    A teacher's time is the cost of training, and most posts are plain to any model.
    """
    posts = real + variants
    odds = 1 - tagger.sentiments(posts).texts.max(1) + _LEAST_DOUBT
    odds[: len(real)] *= _REAL_ODDS
    return [posts[at] for at in np.argsort(np.random.default_rng(0).exponential(size=len(posts)) / odds)]
