import pytest

from tests.markets import Run, bar, price_history, tweet
from tickertide.models.folder import open_model
from tickertide.operators.loaded_models import Models

STOCKS = ["AAPL", "NEWCO", "XOM"]


def day(device):
    run = Run(Models.load(open_model(), device))
    run.close("2025-03-03")
    run.feed(price_history(STOCKS))
    run.feed(
        [
            tweet("$AAPL up", id="1"),
            tweet("sold $XOM, $NEWCO", id="2"),
            *(bar(one, "2025-03-04", 101) for one in STOCKS),
        ]
    )
    signals = [*run.live().values(), *run.close().values()]
    return [(one.score, one.p_up, one.attention, one.sentiment) for one in signals]


def day_on_tensors(device):
    """To the engine, "cpu:0" is a device like any GPU, so the interpreter takes the GPU's path."""
    return day(f"{device}:0")


def test_the_engine_gives_the_same_signals_through_triton(with_triton):
    expected = day("cpu")
    assert len(expected) == 6 and all(None not in signal for signal in expected)
    assert with_triton(day_on_tensors) == [pytest.approx(signal, abs=2e-4) for signal in expected]
