import re

import numpy as np
import pytest

from tests.markets import Run, bar, filler, news, price_history, trading_days, tweet
from tickertide.operators.annotate.fingerprints import fingerprints
from tickertide.operators.annotate.named_levels import named_levels
from tickertide.operators.batch import VOICE
from tickertide.operators.market.crowd.levels import crowd_levels
from tickertide.records import Level, Numeral

STORY = "$ACME just raised its guidance for the year because anvil demand in Europe keeps growing fast"
BULLISH, BEARISH = (
    "$AAPL strong buy, great earnings, very bullish",
    "$AAPL terrible results, sell now, very bearish",
)
DAYS = trading_days(24, "2025-03-04")


def reworded(text, seed):
    """The same stance in a post that is no copy."""
    cashtag, rest = text.split(" ", 1)
    return f"{cashtag} {filler(f'{seed} first', 3)} {rest} {filler(seed, 9)}"


@pytest.mark.parametrize(
    "repeat",
    [
        STORY.upper() + "!!",
        f"{STORY} https://example.com/a @someone",
        f"RT @desk: {STORY[:75]}…",
        STORY.replace("fast", "quickly"),
        STORY.replace("just raised", "lifted"),
        f"wow {STORY} 4711",
        f"#one #two #three {STORY} four five six",
    ],
)
def test_a_repeat_shares_a_key_with_its_text(repeat):
    first, second = fingerprints([STORY, repeat])["keys"]
    assert (first == second).any()


def test_unrelated_texts_share_none():
    keys = fingerprints(
        [STORY, "$ACME to 48", "$ACME to 52", "", *(f"$ACME {filler(n)}" for n in range(200))]
    )["keys"]
    assert all(len(set(column)) == len(keys) for column in keys.T.tolist())


def test_sentiment_is_the_mean_over_posts_weighted_by_their_share(models):
    run, posts = (
        Run(models),
        [tweet(BULLISH), tweet(BEARISH + " $B $C $D"), news("Apple profit soars", ["AAPL"])],
    )
    batch, annotations, _ = run.annotator(run.numbered(posts))
    run.fold(batch)
    signal = run.close()["AAPL"]
    up, down, item = (
        one.mentions[0].probabilities.positive - one.mentions[0].probabilities.negative for one in annotations
    )
    assert signal.sentiment == pytest.approx((up + down / 4 + item) / 2.25, abs=1e-5)
    assert signal.sentiment_tweets == pytest.approx((up + down / 4) / 1.25, abs=1e-5)
    assert (signal.sentiment_news, signal.buzz) == pytest.approx((item, 2.25), abs=1e-5)


def test_decayed_sentiment_leans_to_the_newest_post(models):
    run = Run(models).feed([tweet(BULLISH, "2025-03-04T07:00:00Z"), tweet(BEARISH, "2025-03-04T19:00:00Z")])
    signal = run.close()["AAPL"]
    assert signal.sentiment_decayed < signal.sentiment - 0.2
    assert str(signal.post_time) == "2025-03-04 19:00:00+00:00"


def test_novelty_is_the_share_of_posts_that_are_new(models):
    texts = [
        STORY,
        f"{STORY} https://example.com/b",
        f"RT @desk: {STORY}",
        f"RT @old: $ACME {filler(1)}",
        f"$ACME {filler(2)}",
    ]
    signal = (
        Run(models).feed([tweet(text, author=str(n % 3)) for n, text in enumerate(texts)]).close()["ACME"]
    )
    assert (signal.novelty, signal.authors, signal.posts) == (0.4, 3, 5)


@pytest.mark.parametrize(
    "flood",
    [
        lambda n: tweet(f"{BEARISH} {filler(1000 + n)}", author="spammer"),
        lambda n: tweet(f"{BEARISH} https://example.com/{n}", author=f"bot{n}"),
        lambda n: tweet(f"{BEARISH} {n}", author=f"bot{n}"),
        lambda n: tweet(f"{filler(2000 + n, 3)} {BEARISH} today {filler(4000 + n, 2)}", author=f"bot{n}"),
    ],
    ids=["one account", "one text", "one text with a counter", "one text among random words"],
)
def test_a_flood_of_a_thousand_weighs_as_one_post(models, flood):
    honest = [tweet(reworded(BULLISH if n % 2 else "$XOM oil", n), author=str(n)) for n in range(40)]
    runs = [Run(models).feed(price_history(["AAPL", "XOM", "BAC"], last="2025-03-04")) for _ in range(2)]
    one, many = (
        run.feed(honest + [flood(n) for n in range(count)]).close()["AAPL"]
        for run, count in zip(runs, (1, 1000), strict=True)
    )
    assert many.posts == one.posts + 999
    for field in ("sentiment", "sentiment_tweets", "sentiment_decayed", "buzz", "attention", "score"):
        assert getattr(many, field) == pytest.approx(getattr(one, field), abs=0.03), field
    stances = [opinion.stance for opinion in runs[1].opinions if opinion.symbol == "AAPL"]
    assert stances.count("bearish") <= 1 <= stances.count("bullish")


def day_of_posts(day, count=12, text=BULLISH, hours=(14, 20)):
    times = [f"{day}T{hours[0] + n % (hours[1] - hours[0]):02}:40:00Z" for n in range(count)]
    return [tweet(reworded(text, time + str(n)), time, author=str(n)) for n, time in enumerate(times)]


def usual_days(models, days, count=12):
    run = Run(models)
    for day in days:
        run.feed([*day_of_posts(day, count), bar("AAPL", day, 100)]).close(day)
    return run


def test_z_scores_are_null_until_twenty_days_fill_and_then_show_a_spike(models):
    run = usual_days(models, DAYS[:-1])
    assert [signal.buzz_z for signal in run.signals] == [None] * 20 + [0.0] * 3
    signals = run.feed([*day_of_posts(DAYS[-1], 36, BEARISH), tweet("$NEW")]).close()
    assert signals["AAPL"].buzz_z == pytest.approx(24)
    assert signals["AAPL"].sentiment_z < -3
    assert signals["NEW"].buzz_z is None


def test_live_z_scores_compare_with_the_same_time_of_day(models):
    run = usual_days(models, DAYS[:-1])
    live = run.feed(day_of_posts(DAYS[-1], 6, hours=(14, 17))).live()["AAPL"]
    assert (live.buzz, live.status) == (6, "warming_up")
    assert abs(live.buzz_z) < 2


def headlines_of(day, count):
    return [news(filler(f"{day}{n}"), ["AAPL"], f"{day}T{14 + n % 6}:10:00Z") for n in range(count)]


def test_a_new_feed_leaves_the_z_scores_of_the_other_in_force(models):
    runs = [usual_days(models, DAYS[:21]) for _ in range(2)]
    for day, count in zip(DAYS[21:], (1, 0, 40), strict=True):
        posts = [*day_of_posts(day, 18), bar("AAPL", day, 100)]
        without, with_news = (
            run.feed(posts + more).close(day)["AAPL"]
            for run, more in zip(runs, ([], headlines_of(day, count)), strict=True)
        )
        assert without.buzz_z > 2 and with_news.news == count
        assert (with_news.buzz_z, with_news.sentiment_z) == (without.buzz_z, without.sentiment_z)


def test_a_lost_feed_leaves_the_z_scores_of_the_other_in_force(models):
    run = Run(models)
    for day in DAYS[:21]:
        run.feed(day_of_posts(day) + headlines_of(day, 24)).close(day)
    assert run.feed(day_of_posts(DAYS[21]) + headlines_of(DAYS[21], 30)).close(DAYS[21])["AAPL"].buzz_z > 2
    signal = run.feed(day_of_posts(DAYS[22], 15)).close(DAYS[22])["AAPL"]
    assert "news_silent" in signal.status and signal.buzz_z == pytest.approx(3)


def test_a_dead_feed_is_named_and_its_days_stay_out_of_the_baseline(models):
    run = usual_days(models, DAYS[:21], 48)
    dead = run.feed([bar("AAPL", DAYS[21], 100)]).close(DAYS[21])["AAPL"]
    dying = run.feed(day_of_posts(DAYS[22], 8, hours=(14, 15))).close(DAYS[22])["AAPL"]
    for signal in (dead, dying):
        assert (signal.status, signal.buzz_z) == ("warming_up,tweets_silent", None)
    back = run.feed(day_of_posts(DAYS[23], 48)).close()["AAPL"]
    assert (back.status, back.buzz_z) == ("warming_up", 0)


def levels(rows, price, adjusted=False, weights=None, authors=None):
    voices = np.zeros(len(rows), VOICE)
    voices["levels"], voices["share"], voices["author"] = rows, 1, authors or range(len(rows))
    return crowd_levels(voices, np.array(weights or [1.0] * len(rows)), price, adjusted)


def test_there_are_no_levels_where_nearly_all_the_crowd_quotes_other_units_than_a_price_in_whole_cents():
    def targets(*values):
        return [[value, np.nan, np.nan, np.nan] for value in values]

    assert levels(targets(2400, 2400, 2500, 2600, 130), 124.28) is None
    assert levels(targets(2400, 5000, 130), 124.28).target.price == 130


def test_levels_are_medians_without_the_values_far_from_the_price():
    got = levels(
        [[48, 39.5, 40, 44], [50, np.nan, 38, np.nan], [52, 2015, np.nan, np.nan], [500] + [np.nan] * 3], 41.6
    )
    assert got.basis == "traded"
    assert (got.target, got.stop, got.support, got.resistance) == (
        Level(50, 3),
        Level(39.5, 1),
        Level(39, 2),
        Level(44, 1),
    )


def test_a_flood_does_not_move_a_level():
    rows = [[price] + [np.nan] * 3 for price in [48, 49, 50, 51] + [60] * 100]
    assert levels(rows, 45, weights=[1.0] * 4 + [0.01] * 100).target == Level(50, 5)


def test_levels_come_from_attached_numerals(models):
    posts = [tweet(f"$ACME price target {target}, stop loss 39.5") for target in (48, 50, 52)]
    got = Run(models).feed([*posts, bar("ACME", "2025-03-04", 41.6)]).close()["ACME"].levels
    assert (got.basis, got.target, got.stop) == ("traded", Level(50, 3), Level(39.5, 1))


@pytest.mark.parametrize(
    "text", ["PT raised from $40 to $65", "PT $65, was $40", "PT (prior: 40) 65", "PT 40 -> 65"]
)
def test_a_former_target_is_no_level(text):
    numerals = [
        Numeral(one[0], *one.span(), float(one[0]), 1, "forecast") for one in re.finditer(r"\d+", text)
    ]
    assert named_levels(numerals, text)[0] == 65


def test_in_a_hurry_a_busy_stocks_counts_are_exact_and_its_sums_catch_up_within_a_second(models):
    run = Run(models).feed(
        [tweet(reworded(BULLISH, n), author=str(n)) for n in range(300)] + [tweet("$XOM up")]
    )

    def live(clock, *texts):
        run.feed([tweet(text, author=text) for text in texts])
        return {one.symbol: one for one in run.market.live_signals(str(clock), clock=clock)}

    first, second = live(0.0), live(0.1, BEARISH, "$XOM down")
    assert (second["AAPL"].posts, second["AAPL"].sentiment) == (301, first["AAPL"].sentiment)
    assert second["XOM"].authors == 1
    assert not live(0.9)
    assert live(1.0)["AAPL"].authors == 301
    assert not live(5.0)
    live(6.0, "$AAPL again")
    assert live(6.1, *(reworded(BEARISH, -n) for n in (1, 2, 3)))["AAPL"].authors == 305
