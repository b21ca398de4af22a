"""Levels are in the units of the signal's price, or there are none."""

import pytest

from tests.markets import Run, bar, filler, trading_days, tweet

DAYS = trading_days(12, "2025-03-04")


def targets(*prices):
    return [
        tweet(f"$ACME price target {price} {filler(number, 3)}", author=str(number))
        for number, price in enumerate(prices)
    ]


def with_closes(models, close):
    run = Run(models).feed([bar("ACME", day, close) for day in DAYS[:-1]])
    run.close(DAYS[-2])
    return run


@pytest.mark.parametrize("later_split", [20, 2, 1.5, 0.1])
def test_prices_that_are_adjusted_for_a_later_split_get_no_levels(models, later_split):
    close = 248.57 / later_split + 0.0033
    run = with_closes(models, close).feed([*targets(240, 250, 270, 280), bar("ACME", DAYS[-1], close)])
    assert [(one["ACME"].price, one["ACME"].levels) for one in (run.live(), run.close())] == [
        (close, None)
    ] * 2


def test_prices_that_are_adjusted_only_a_little_keep_their_levels(models):
    levels = with_closes(models, 247.5731).feed(targets(250, 270, 280)).live()["ACME"].levels
    assert (levels.basis, levels.target.price) == ("adjusted", 270)


@pytest.mark.parametrize(("split", "before", "after"), [(1.5, None, None), (2, None, None), (4, 330, 82)])
def test_on_a_splits_day_old_and_new_units_are_never_mixed(models, split, before, after):
    def target(signal):
        return signal.levels and signal.levels.target.price

    run = with_closes(models, 300).feed(targets(330, 330, *[int(330 / split)] * 3))
    run.feed([("bars", {"symbol": "ACME", "time": str(DAYS[-1]), "split": split})])
    early = run.live()["ACME"]
    assert (early.price, target(early)) == (300, before)
    late = run.feed([bar("ACME", DAYS[-1], 300 / split)]).close()["ACME"]
    assert (late.price, target(late)) == (300 / split, after)
    next_day = run.feed([tweet(f"$ACME price target {int(330 / split)}", "2025-03-05T15:00:00Z")]).live()[
        "ACME"
    ]
    assert target(next_day) == int(330 / split)


def test_a_price_from_before_a_split_gets_no_levels_until_the_next_bar(models):
    run = with_closes(models, 300).feed([("bars", {"symbol": "ACME", "time": str(DAYS[-1]), "split": 1.5})])
    run.close()
    halted = run.feed([tweet("$ACME price target 220", "2025-03-05T15:00:00Z")]).live()["ACME"]
    assert (halted.price, halted.levels) == (300, None)
