import json

import pytest
from aiohttp import web

from tests.streams.feeds.vendors import CLOSE, TOKEN, XServer, x_post
from tickertide.streams.feeds.link import Backoff, Dropped, FeedError
from tickertide.streams.feeds.x import X
from tickertide.streams.feeds.x_rules import queries


def feed(server, token=TOKEN, cap=10, **options):
    return lambda link: X(link, server.http, token, frozenset({"ACME", "GLBX"}), cap, 0.005, **options)


def texts(bench):
    return [post["text"] for post in bench.records("tweets")]


def test_rules_name_each_stock_once_within_the_length_limit():
    symbols = [f"S{number}" for number in range(300)]
    rules = queries(symbols, retweets=False)
    assert all(len(rule) <= 512 and rule.endswith(") lang:en -is:retweet") for rule in rules)
    named = [word.strip("($)") for rule in rules for word in rule.split() if "$" in word]
    assert named == sorted(symbols)


async def test_only_our_stale_rules_are_replaced(bench):
    rules = [{"id": "1", "value": "cats", "tag": "pets"}, {"id": "2", "value": "$OLD", "tag": "tickertide"}]
    script = [{"data": x_post(1, "cats"), "matching_rules": [{"tag": "pets"}]}, {"data": x_post(2)}]
    async with XServer(script, rules=rules).serving() as server:
        await bench.run(feed(server), until=lambda: texts(bench))
    assert [rule["value"] for rule in server.rules] == ["cats", "($ACME OR $GLBX) lang:en -is:retweet"]
    assert texts(bench) == ["$ACME to 48"] and bench.metric("spent_dollars") == 0.01


async def test_the_streams_oddities_give_each_post_once_and_whole(bench, caplog):
    split = json.dumps({"data": x_post(1, "🚀 $ACME")}, ensure_ascii=False).encode() + b"\r\n"
    inside_the_emoji = split.index("🚀".encode()) + 2
    original = x_post(9, "the whole of it, with $GLBX")
    script = [
        *(b"\r\n", split[:inside_the_emoji], split[inside_the_emoji:], b"\r\n", split, b"<html>\r\n"),
        {"errors": [{"title": "operational-disconnect"}]},
        {"data": x_post(2, "cut…", note_tweet={"text": "long $ACME"})},
        {"data": x_post(3, "cut…", note_post={"text": "longer $ACME"})},
        {"data": x_post(4, "edited $ACME", edit_history_post_ids=[x_post(1)["id"], x_post(4)["id"]])},
        {
            "data": x_post(
                5, "RT @anna: the wh…", referenced_posts=[{"type": "retweeted", "id": original["id"]}]
            ),
            "includes": {"posts": [original]},
        },
    ]
    async with XServer(script).serving() as server:
        await bench.run(feed(server, retweets=True), until=lambda: len(texts(bench)) == 4)
    assert texts(bench) == ["🚀 $ACME", "long $ACME", "longer $ACME", "RT @anna: the whole of it, with $GLBX"]
    assert (
        bench.metric("spent_dollars") == pytest.approx(7 * 0.005) and "operational-disconnect" in caplog.text
    )


async def test_after_silence_it_reconnects_and_fills_the_gap_from_search(bench):
    found = [[x_post(3, "$ACME 3"), x_post(2, "$ACME 2")], [x_post(1, "$ACME 1")]]
    async with XServer([{"data": x_post(1, "$ACME 1")}], found=found).serving() as server:
        server.answers[server.SEARCH] = [web.Response(status=400)]  # it knows the fields by their other name
        await bench.run(
            feed(server, silent_seconds=0.5), until=lambda: bench.metric("skipped_total", reason="repeat")
        )
    assert texts(bench) == ["$ACME 1", "$ACME 3", "$ACME 2"]
    asked = server.asked[server.SEARCH][1]
    assert asked["since_id"] == x_post(1, time="2025-03-04T14:59:52Z")["id"] and "post.fields" in asked


async def test_a_long_gap_is_filled_only_for_days_that_are_still_open(bench):
    async with XServer([{"data": x_post(1)}]).serving() as server:
        await bench.run(feed(server), until=lambda: texts(bench))
        bench.set_time("2025-03-07T15:00:00Z")
        await bench.run(feed(server), until=lambda: server.asked[server.SEARCH])
    assert server.asked[server.SEARCH][0]["since_id"] == x_post(0, time="2025-03-06T21:00:00Z")["id"]


async def test_each_refusal_gets_the_vendors_wait_and_the_usage_cap_ends_the_feed(bench):
    def refusal(status, **body):
        return web.json_response(body, status=status)

    async with XServer().serving() as server:
        server.answers[server.STREAM] = [
            *(refusal(409), refusal(503)),
            *(refusal(429, type="rate-limit-exceeded"), refusal(429, connection_issue="TooManyConnections")),
            refusal(429, type="https://api.x.com/2/problems/usage-capped"),
        ]
        with pytest.raises(FeedError, match="usage cap"):
            await bench.run(feed(server))
    assert bench.waits == [5, 10, 60, 120]
    assert len(server.asked[server.RULES]) == 3  # read, added, and read again after the 409


def test_backoff_follows_the_published_schedule():
    backoff = Backoff()
    network = [backoff.wait_after(TimeoutError()) for _ in range(100)]
    assert network[:3] == [0, 0.25, 0.5] and max(network) == 16
    assert [backoff.wait_after(Dropped("", "server")) for _ in range(8)] == [5, 10, 20, 40, 80, 160, 320, 320]


async def test_the_spending_cap_survives_a_restart_and_renews_each_month(bench):
    posts = [{"data": x_post(number, f"$ACME {number}")} for number in range(9)]
    async with XServer([*posts[:2], CLOSE], posts[2:], posts[8:]).serving() as server:
        for _ in range(2):
            with pytest.raises(FeedError, match=r"3 posts read in 2025-03 .*--spending-cap"):
                await bench.run(feed(server, cap=0.015))
        assert len(texts(bench)) == 3 and len(server.asked[server.STREAM]) == 2
        bench.set_time("2025-04-01T00:00:00Z")
        await bench.run(feed(server, cap=0.015), until=lambda: len(texts(bench)) == 4)


async def test_a_bad_token_stops_the_feed_and_is_not_shown(bench):
    async with XServer().serving() as server:
        with pytest.raises(FeedError, match=r"401.*check X_BEARER_TOKEN") as refusal:
            await bench.run(feed(server, TOKEN + "x"))
    assert TOKEN not in str(refusal.value)
