import random

import pytest

from tests.comparing import assert_same_closes, plain
from tests.markets import Run, bar, filler, trading_days, tweet

*PAST, DAY, NEXT = trading_days(24, "2025-03-05")
RENAME = ("bars", {"symbol": "OLD", "time": str(DAY), "renamed": "NEW"})


def posts(day, *cashtags):
    return [
        tweet(
            f"{tag} looks very strong, a great buy, {filler(f'{day}{n}')}",
            f"{day}T15:{n:02}:00Z",
            id=f"{day}{n}",
            author=str(n % 9),
        )
        for n, tag in enumerate(cashtags)
    ]


def with_a_past(models, symbol):
    run = Run(models)
    for number, day in enumerate(PAST):
        run.feed([*posts(day, *[f"${symbol}"] * (3 + number % 3), "$X"), bar(symbol, day, 10)]).close(day)
    return run


CROWD = ("posts", "authors", "post_time", "buzz", "buzz_z", "sentiment", "sentiment_z", "novelty")


def crowd(signal):
    return [
        pytest.approx(value) if isinstance(value := getattr(signal, name), float) else value for name in CROWD
    ]


def test_posts_under_the_old_cashtag_count_for_the_new_one_and_its_z_scores_carry_on(models):
    renamed, unchanged = with_a_past(models, "OLD"), with_a_past(models, "NEW")
    for day, actions in ((DAY, [RENAME]), (NEXT, [])):
        renamed.feed([*posts(day, *["$OLD", "$NEW"] * 6), *actions, bar("NEW", day, 10)])
        unchanged.feed([*posts(day, *["$NEW"] * 12), bar("NEW", day, 10)])
        for signals, expected in (
            (renamed.live(), unchanged.live()),
            (renamed.close(day), unchanged.close(day)),
        ):
            assert list(signals) == ["NEW"] and signals["NEW"].buzz_z > 3
            assert crowd(signals["NEW"]) == crowd(expected["NEW"])
    assert {one.about for one in renamed.opinions if one.day >= DAY} == {"NEW"}


def test_a_post_with_both_cashtags_counts_once_in_whatever_order_the_day_arrives(models):
    records, closes = (
        [*posts(DAY, *["$OLD", "$NEW", "$OLD is now $NEW"] * 5), RENAME, bar("NEW", DAY, 10)],
        [],
    )
    for seed in range(4):
        run = Run(models)
        for record in random.Random(seed).sample(records, len(records)):
            run.feed([record])
            if seed:
                run.live()
        assert run.close(DAY)["NEW"].posts == 15
        closes.append(plain([*run.signals, *run.opinions]))
        assert_same_closes(closes[-1], closes[0])


def test_the_old_symbol_is_free_again_once_another_stock_trades_under_it(models):
    run = Run(models).feed([RENAME, bar("OLD", NEXT, 3), *posts("2025-03-06", "$OLD")])
    assert {symbol: one.posts for symbol, one in run.close("2025-03-06").items()} == {"OLD": 1}


def test_a_rename_that_comes_after_its_day_has_closed_still_carries_the_z_scores(models):
    run = with_a_past(models, "OLD")
    run.feed(posts(DAY, "$NEW")).close(DAY)
    signal = run.feed([RENAME, RENAME, *posts(NEXT, *["$OLD"] * 9)]).close(NEXT)["NEW"]
    assert signal.posts == 9 and signal.buzz_z > 3
