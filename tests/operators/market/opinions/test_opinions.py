import numpy as np

from tests.markets import Run, filler, news, records_of, tweet
from tickertide.operators.market.opinions.dpp import select
from tickertide.operators.market.opinions.pool import POOLED
from tickertide.streams.invented.market import invented_days

REASONED = "$ACME strong buy because earnings and revenue growth beat estimates, price target 48"


def pool(size, groups=1):
    dice, rows = np.random.default_rng(0), np.zeros(size, POOLED)
    vectors = dice.normal(size=(size, 64)) + 0.8 * dice.normal(size=64)
    rows["vector"] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    rows["author"], rows["keys"] = np.arange(size), np.arange(size)[:, None]
    rows["sketch"][:, 0] = np.uint64(1) << np.arange(size, dtype=np.uint64)
    rows["group"] = np.arange(size) % groups
    return rows, dice.uniform(0.5, 1, size)


def test_selection_is_the_greedy_maximum_of_the_determinant():
    rows, quality = pool(40)
    scaled = rows["vector"].astype(np.float64) * quality[:, None]
    kernel, expected = scaled @ scaled.T, []
    for _ in range(8):
        rest = [index for index in range(40) if index not in expected]
        expected.append(
            max(rest, key=lambda one: np.linalg.det(kernel[np.ix_([*expected, one], [*expected, one])]))
        )
    assert select(rows, quality, 8).tolist() == expected


def test_groups_share_the_picks():
    rows, quality = pool(40, groups=4)
    quality[rows["group"] == 0] += 5
    assert np.bincount(rows["group"][select(rows, quality, 8)]).tolist() == [2, 2, 2, 2]


def test_a_reasoned_post_ranks_first_and_its_copies_and_plain_facts_are_left_out(models):
    texts = [
        f"$ACME very bullish, great stock {filler(1, 2)}",
        REASONED,
        f"RT @desk: {REASONED}",
        f"{REASONED} wow",
        "$ACME $B $C $D $E",
    ]
    run = Run(models).feed([tweet(text, author=str(n)) for n, text in enumerate(texts)])
    run.close()
    picked = [one for one in run.opinions if one.symbol == "ACME"]
    assert [(one.rank, one.stance, one.text[:20]) for one in picked] == [
        (1, "bullish", REASONED[:20]),
        (2, "bullish", texts[0][:20]),
    ]
    assert [one.post_id for one in run.opinions if one.symbol is None] == [one.post_id for one in picked]


def test_each_opinion_carries_its_own_posts_text_time_and_source(models):
    [day] = invented_days(2, days=1, tweets=400)
    run = Run(models).feed(records_of(day))
    run.close(day.day)
    posts = {("tweets", one.id): (one.text, one.time) for one in day.tweets}
    posts |= {("news", one.id): (one.headline, one.time) for one in day.news}
    assert len(run.opinions) > 30
    assert all(posts[one.source, one.post_id] == (one.text, one.post_time) for one in run.opinions)


def test_live_opinions_are_published_only_when_the_picks_change(models):
    def published(run):
        run.live()
        return [(one.symbol, one.kind) for one in run.market.live_opinions("")]

    run = Run(models).feed([tweet(REASONED)])
    assert published(run) == [("ACME", "live"), (None, "live")]
    assert published(run.feed([news("Acme", ["ACME"])])) == []
