from datetime import datetime

import pytest

from tickertide.operators.market.state import MarketState
from tickertide.operators.trading_days import to_micros
from tickertide.streams.worker.metrics import Metrics, is_open


def test_snapshot_age_starts_anew_at_a_takeover_and_at_each_snapshot():
    metrics = Metrics("model")

    def age():
        return metrics.registry.get_sample_value("tickertide_snapshot_age_seconds")

    metrics.saved_at -= 9000
    assert age() is None
    metrics.folded(MarketState("model"), {}, 0)
    assert age() < 9000
    metrics.saved_at -= 9000
    assert age() >= 9000
    metrics.snapshot_bytes = 7
    assert age() < 9000


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2025-03-07T14:29:00Z", False),
        ("2025-03-07T14:31:00Z", True),
        ("2025-03-07T21:01:00Z", False),
        ("2025-03-08T17:00:00Z", False),  # a Saturday
        ("2025-03-10T13:31:00Z", True),  # daylight saving has begun
        ("2025-07-03T17:01:00Z", False),  # a half day
        ("2025-07-04T17:00:00Z", False),  # a holiday
    ],
)
def test_market_hours_follow_the_exchanges_calendar(time, expected):
    assert is_open(to_micros(datetime.fromisoformat(time))) == expected
