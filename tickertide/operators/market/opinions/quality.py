"""Which mentions may be opinions, and how good each is. It needs no state, so the annotator runs it."""

import re
from collections.abc import Sequence

import numpy as np

from tickertide.operators.lettering import legible
from tickertide.records import Mention

QUOTED_CHARACTERS = 1000
_CLEAREST_NEUTRAL = 0.3  # of positive minus negative
_FEWEST_WORDS = 5
_MOST_STOCKS = 3
_REASON = re.compile(
    r"\b(?:because|due to|after|since|despite|amid|thanks to|so that|given|driven|earnings|eps|revenues?|sales|"
    r"guidance|outlook|forecasts?|margins?|profits?|growth|demand|valuation|cash|debt|dividends?|buybacks?|"
    r"upgraded?|downgraded?|approval|lawsuit|merger|deal|support|resistance|breakout|volume|oversold|overbought)\b"
)


def qualities(
    voices: np.ndarray,
    shares: np.ndarray,
    words: np.ndarray,
    mentions: Sequence[Mention],
    texts: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Which mentions are opinions, and their quality from 0 to 1: a clear stance, a reason and numbers."""
    stance = np.abs(voices["sentiment"])
    chosen = np.flatnonzero(
        (stance > _CLEAREST_NEUTRAL) & (words >= _FEWEST_WORDS) & (shares * _MOST_STOCKS > 0.99)
    )
    reasons = np.array(
        [len(_REASON.findall(legible(texts[at][:QUOTED_CHARACTERS]).text.lower())) for at in chosen.tolist()]
    )
    numbers = np.array([len(mentions[at].numerals) for at in chosen.tolist()])
    substance = (
        0.25
        + 0.35 * np.minimum(reasons / 2, 1)
        + 0.2 * np.minimum(numbers / 2, 1)
        + 0.2 * np.minimum(words[chosen] / 20, 1)
    )
    second_hand = (voices["is_retweet"] | voices["is_news"])[chosen]
    return chosen, stance[chosen] * substance * np.sqrt(shares[chosen]) * np.where(second_hand, 0.6, 1)
