"""Gathers the tagger's lessons: labelled sets, posts that the teachers judge, and invented posts."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tickertide.models.folder import ModelFolder
from tickertide.models.posts import Post
from tickertide.training.examples import fingerprint
from tickertide.training.labelled_sets import LabelledSet
from tickertide.training.lessons import Lesson, can_splice, scrambled, spliced, with_a_stock
from tickertide.training.numerals import merged
from tickertide.training.phrases import invent_levels, invent_opinions
from tickertide.training.teaching import Answers, teach_numerals, teach_sentiment


class Amounts(NamedTuple):
    """Posts that the teachers judge, and posts made up afresh for each epoch."""

    tweets: int = 12_000
    news: int = 14_000
    scrambled: int = 26_000
    numerals: int = 2_000
    opinions: int = 12_000
    levels: int = 2_000
    spliced: int = 4_000


@dataclass(frozen=True)
class Curriculum:
    labelled: list[Lesson]
    unlabelled: list[Lesson]
    scrambled: list[Lesson]
    amounts: Amounts

    def epoch(self, seed: int) -> list[Lesson]:
        """Posts labelled for sentiment come twice, the second time with a stock put in if they name none."""
        rng = random.Random(seed)
        opinions = [one for one in self.labelled if one.text.max() == 1 or (one.mentions == 1).any()]
        again = [one if one.post.spans else with_a_stock(one, rng) for one in opinions]
        invented = invent_opinions(self.amounts.opinions, seed) + invent_levels(self.amounts.levels, seed)
        made_up = [Lesson.blank(example.post).take_labels(example) for example in invented]
        halves = [lesson for lesson in self.labelled + self.unlabelled if can_splice(lesson)]
        if len(halves) > 1:
            made_up += [
                spliced(rng.choice(halves), rng.choice(halves), rng) for _ in range(self.amounts.spliced)
            ]
        return self.labelled + again + self.unlabelled + self.scrambled + made_up


def gather(
    sets: Sequence[LabelledSet],
    tweets: Sequence[Post],
    news: Sequence[Post],
    teachers: ModelFolder,
    answers: Answers,
    amounts: Amounts,
) -> Curriculum:
    """A teacher that the folder lacks is skipped, and the labels alone teach its task."""
    training = [example for labelled in sets for example in labelled.train]
    examples = [e for e in training if e.has_sentiment and not e.has_numerals]
    examples += merged([e for e in training if e.has_numerals])
    labelled = [Lesson.blank(example.post) for example in examples]
    unjudged = [e.post for e in training if not (e.has_sentiment or e.has_numerals)]
    unlabelled = [Lesson.blank(post) for post in (*unjudged, *tweets, *news)]
    variants = []

    if "sentiment" in teachers.parts:
        rng = random.Random(0)
        held_out = {fingerprint(e.post.text) for one in sets for e in one.tuning + one.test}
        pools = [[e.post for e in one.train] for one in sets if any(e.has_sentiment for e in one.train)]
        for index in range(amounts.scrambled if pools else 0):
            pool = pools[index % len(pools)]
            post = scrambled(rng.choice(pool), pool, rng)
            if fingerprint(post.text) not in held_out:
                variants.append(Lesson.blank(post))
        silent = [lesson for lesson, e in zip(labelled, examples, strict=True) if not e.has_sentiment]
        teach_sentiment(silent + unlabelled + variants, teachers.part("sentiment"), answers)

    if "numerals" in teachers.parts:
        half_labelled = [
            one for one, e in zip(labelled, examples, strict=True) if bool(e.attached) != bool(e.categories)
        ]
        others = [one for one, e in zip(labelled, examples, strict=True) if not e.has_numerals] + unlabelled
        others = [lesson for lesson in others if lesson.pairs.size and "$" in lesson.post.text]
        others.sort(key=lambda lesson: fingerprint(lesson.post.text[::-1]))
        asked = [lesson for lesson in half_labelled if lesson.pairs.size] + others[: amounts.numerals]
        teach_numerals(asked, teachers.part("numerals"), answers)

    for lesson, example in zip(labelled, examples, strict=True):
        lesson.take_labels(example)
    return Curriculum(labelled, unlabelled, variants, amounts)
