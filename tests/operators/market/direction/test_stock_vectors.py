from types import SimpleNamespace

import numpy as np
import pytest

from tickertide.operators.market.direction.stock_vectors import StockVectors

# Every tweet has axis 0, so a trained stock's place on it says how often the stock is named.
EMBEDDER = SimpleNamespace(
    symbols=["OIL", "CHIPS", "BANK"], stocks=np.array([[1, 3, 0, 0], [0, 0, 3, 0], [-3, 0, 0, 3]], np.float32)
)
SYMBOLS = ["OIL", "CHIPS", "BANK", "NEW", "RARE", "UNNAMED"]


def learned(**counts):
    topics = {"OIL": 1, "CHIPS": 2, "BANK": 3, "NEW": 2, "RARE": 2}
    named = [symbol for symbol, count in counts.items() for _ in range(count)]
    tweets = np.zeros(len(named), [("symbol", np.int64), ("embedding", np.float32, 4)])
    tweets["symbol"] = [SYMBOLS.index(symbol) for symbol in named]
    tweets["embedding"] = np.eye(4)[[topics[symbol] for symbol in named]] + np.eye(4)[0]
    vectors = StockVectors()
    vectors.learn(set(SYMBOLS[3:]), SYMBOLS, tweets, np.ones(len(named)))
    return *vectors.of(SYMBOLS, EMBEDDER), tweets["embedding"].mean(0)


def test_an_unseen_stock_lies_nearest_the_one_that_is_spoken_of_alike():
    vectors, kinds, _ = learned(OIL=500, CHIPS=200, BANK=100, NEW=200)
    assert kinds == ["trained"] * 3 + ["mentions", "average", "average"]
    assert np.linalg.norm(vectors[:3] - vectors[3], axis=1).argmin() == SYMBOLS.index("CHIPS")
    np.testing.assert_array_equal(vectors[:3], EMBEDDER.stocks)
    np.testing.assert_array_equal(vectors[5], EMBEDDER.stocks.mean(0))


def test_an_unseen_stock_draws_attention_as_often_as_it_is_named():
    vectors, _, usual = learned(OIL=5000, CHIPS=2000, BANK=1000, NEW=2000, RARE=500)
    new, rare = np.exp(vectors[3:5] @ usual)
    assert new / rare == pytest.approx(4, rel=0.02)
