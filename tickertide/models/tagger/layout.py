"""Where a batch's stocks and numerals stand among its tokens. Training and inference both read this."""

from typing import NamedTuple

import numpy as np

from tickertide.kernels.cache import njit
from tickertide.models.tagger.tokens import FIGURE, JOINER, STOCK, TaggerTokens

FEATURES, FEATURE_VALUES = 10, 16
REACH = 3  # tokens on each side of a figure that are cues to its attachment


class Layout(NamedTuple):
    """A *run* is a list of stocks, as in "$A, $B and $C". A *clause* is a run and the words up to the next.

    Words before a post's first run are a clause too. Every index counts over the whole batch.
    """

    starts: np.ndarray  # [posts + 1, 5]: each post's first clause, stock, figure, mention and pair
    clauses: np.ndarray  # [clauses + 1]: each one's first token
    stocks: np.ndarray  # [stock tokens, 3]: token, clause, mention
    figures: np.ndarray  # [figures]: token
    pairs: np.ndarray  # [pairs, 2]: the mention's stock token that is nearest to the figure, and the figure
    features: np.ndarray  # [pairs, FEATURES]: rows of one embedding table


def lay_out(tokens: TaggerTokens, kinds: np.ndarray) -> Layout:
    starts, clauses, stocks, figures = _places(kinds[tokens.ids], tokens.offsets, tokens.owners)
    return Layout(starts, clauses, stocks, figures, *_pairs(starts, stocks, figures))


@njit(cache=True, nogil=True)
def _places(kinds: np.ndarray, offsets: np.ndarray, owners: np.ndarray) -> tuple:
    posts = len(offsets) - 1
    starts = np.zeros((posts + 1, 5), np.int64)
    clauses = np.empty(posts + len(owners) + 1, np.int64)
    stocks = np.empty((len(owners), 3), np.int64)
    figures = np.flatnonzero(kinds == FIGURE)
    clause = stock = figure = mention = pair = 0
    for post in range(posts):
        first, mentions = offsets[post], 0
        for at in range(first, offsets[post + 1]):
            in_run = at > first and (
                kinds[at - 1] == STOCK
                or (at > first + 1 and kinds[at - 1] == JOINER and kinds[at - 2] == STOCK)
            )
            if at == first or (kinds[at] == STOCK and not in_run):
                clauses[clause] = at
                clause += 1
            if kinds[at] == STOCK:
                stocks[stock, 0], stocks[stock, 1], stocks[stock, 2] = at, clause - 1, mention + owners[stock]
                mentions = max(mentions, owners[stock] + 1)
                stock += 1
            figure += kinds[at] == FIGURE
        mention += mentions
        pair += mentions * (figure - starts[post, 2])
        for column, count in enumerate((clause, stock, figure, mention, pair)):
            starts[post + 1, column] = count
    clauses[clause] = offsets[posts]
    return starts, clauses[: clause + 1], stocks, figures


@njit(cache=True, nogil=True)
def _pairs(starts: np.ndarray, stocks: np.ndarray, figures: np.ndarray) -> tuple:
    pairs = np.empty((starts[-1, 4], 2), np.int64)
    features = np.empty((len(pairs), FEATURES), np.int64)
    pair = 0
    for post in range(len(starts) - 1):
        _, stock_0, figure_0, mention_0, _ = starts[post]
        _, stock_1, figure_1, mention_1, _ = starts[post + 1]
        for mention in range(mention_0, mention_1):
            for figure in range(figure_0, figure_1):
                at, nearest, occurrences = figures[figure], -1, 0
                for stock in range(stock_0, stock_1):
                    if stocks[stock, 2] == mention:
                        occurrences += 1
                        if nearest < 0 or abs(stocks[stock, 0] - at) < abs(stocks[nearest, 0] - at):
                            nearest = stock
                place, clause = stocks[nearest, 0], stocks[nearest, 1]
                low, high, side = min(at, place), max(at, place), 8 * (at < place)
                between = rivals = nearer = ahead = behind = numerals = 0
                for stock in range(stock_0, stock_1):
                    other, same_run = stocks[stock, 0], stocks[stock, 1] == clause
                    between += low < other < high
                    rivals += low < other < high and not same_run
                    nearer += abs(other - at) < high - low
                    ahead += same_run and other < place
                    behind += same_run and other > place
                for other_figure in range(figure_0, figure_1):
                    numerals += low < figures[other_figure] < high
                values = (
                    side + min(int(1.5 * np.log2(high - low)), 7),
                    side + min(between, 7),
                    side + min(rivals, 7),
                    side + min(numerals, 7),
                    side + min(nearer, 7),
                    side + min(ahead + behind, 7),
                    4 * min(ahead, 3) + min(behind, 3),
                    min(mention_1 - mention_0, 10),
                    4 * min(mention - mention_0, 3) + min(occurrences, 3),
                    min(figure_1 - figure_0, 8),
                )
                pairs[pair, 0], pairs[pair, 1] = nearest, figure
                for feature in range(FEATURES):
                    features[pair, feature] = feature * FEATURE_VALUES + values[feature]
                pair += 1
    return pairs, features
