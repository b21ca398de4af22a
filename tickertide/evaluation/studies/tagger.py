"""What `evaluate tagger` prints: scores on the test sets, and how well the vectors keep the encoder's."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from tickertide.models.folder import FULL_SIZE, ModelFolder
from tickertide.models.tagger.passages import Passage
from tickertide.models.tagger.tagger import Tagger
from tickertide.training.tagger.labelled_sets import LabelledSet
from tickertide.training.tagger.scores import NumeralModel, SentimentModel, numeral_scores, sentiment_scores

_NEIGHBOURS = 10


def score_lines(model: ModelFolder, sets: Sequence[LabelledSet], device: str) -> Iterator[str]:
    """Each task is scored on the part that `tag` would use for it."""
    sentiment: SentimentModel
    numerals: NumeralModel
    sentiment = numerals = Tagger(model.part("tagger"), device)
    precision: AbstractContextManager = nullcontext()
    if model.parts & FULL_SIZE:  # only they need torch
        from tickertide.models.tagger.teachers import NumeralTeacher, SentimentTeacher
        from tickertide.training.tagger.fine_tuning import half_precision

        precision = half_precision(device)
    if "sentiment" in model.parts:
        sentiment = SentimentTeacher.load(model.part("sentiment"), device)
    if "numerals" in model.parts:
        numerals = NumeralTeacher.load(model.part("numerals"), device)
    yield f"{'set, measure':<46}{'score':>6}  {'95% interval':<14}{'commonest':>10}{'labels':>8}"
    for one in sets:
        with precision:
            scores = [
                *sentiment_scores(sentiment, one.name, one.test),
                *numeral_scores(numerals, one.name, one.test),
            ]
        if not scores:
            yield f"{one.name}: too few rows for any to fall in the test fifth"
        for score in scores:
            value, low, high = score.estimate()
            interval = "too few posts" if np.isnan(low) else f"{low:.3f} to {high:.3f}"
            yield (
                f"{score.name:<46}{value:>6.3f}  {interval:<14}"
                f"{score.baseline():>10.3f}{len(score.outcomes):>8,}"
            )


def vector_lines(model: ModelFolder, posts: Sequence[Passage], encoder: str, device: str) -> Iterator[str]:
    from tickertide.models.tagger.sentence_encoder import SentenceEncoder, wording

    if len(posts) <= _NEIGHBOURS:
        yield f"vectors: only {len(posts)} held-out tweets, too few to compare"
        return
    ours = Tagger(model.part("tagger"), device).read(posts).vectors
    theirs = SentenceEncoder(encoder, device)([wording(post) for post in posts])
    others = ~np.eye(len(posts), dtype=bool)
    mine, real = ((vectors @ vectors.T)[others].reshape(len(posts), -1) for vectors in (ours, theirs))
    near, really_near = (np.argsort(-cosines, axis=1)[:, :_NEIGHBOURS] for cosines in (mine, real))
    shared = (near[:, :, None] == really_near[:, None, :]).any(1)
    yield f"vectors against {encoder}, on {len(posts):,} held-out tweets"
    yield f"  correlation of the cosines: {np.corrcoef(mine.ravel(), real.ravel())[0, 1]:.3f}"
    yield f"  mean cosine: {mine.mean():.3f}, and the encoder's {real.mean():.3f}"
    yield f"  its {_NEIGHBOURS} nearest found among our {_NEIGHBOURS}: {shared.mean():.3f}"
    yield f"  its very nearest found among our {_NEIGHBOURS}: {shared[:, 0].mean():.3f}"
