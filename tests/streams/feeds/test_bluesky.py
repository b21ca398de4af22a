import pytest
from aiohttp import web

from tests.streams.feeds.vendors import CLOSE, Jetstream, skeet
from tickertide.errors import InputError, StateError
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.streams.feeds.bluesky import Bluesky
from tickertide.streams.feeds.link import FeedError

TIME = 1741100402_123456
V2 = "/xrpc/network.bsky.jetstream.subscribeEvents"


def feed(server, path="/subscribe", watchlist=None, **options):
    return lambda link: Bluesky(link, server.ws + path, watchlist, **options)


async def test_only_new_english_posts_on_the_watchlist_are_kept_with_jetstreams_time(bench):
    delete = {"operation": "delete", "collection": "app.bsky.feed.post", "rkey": "unknown"}
    script = [
        {"did": "did:plc:bob", "time_us": TIME, "kind": "account", "account": {"active": True}},
        {"did": "did:plc:bob", "time_us": TIME, "kind": "commit", "commit": delete},
        skeet("lunch", "lunch was $12", TIME),
        skeet("other", "$GLBX", TIME),
        skeet("german", "$ACME steigt", TIME, langs=["de"]),
        skeet("broken", 5, TIME),
        skeet("kept", "🚀$acme to 48", TIME, langs=["en-US"]),
    ]
    async with Jetstream(script).serving() as server, bench.running(feed(server, watchlist={"ACME"})):
        await bench.until(lambda: bench.metric("records_total", topic="tweets"))
        assert (bench.metric("connected"), bench.metric("skipped_total", reason="unusable")) == (1, 1)
    assert bench.records("tweets") == [
        {
            "id": "at://did:plc:anna/app.bsky.feed.post/kept",
            "time": "2025-03-04T15:00:02.123456Z",
            "text": "🚀$acme to 48",
            "author": "did:plc:anna",
        }
    ]


async def test_it_resumes_just_before_its_cursor_after_a_drop_and_after_a_restart(bench):
    first, second, third = (skeet(str(number), "$ACME", TIME + number) for number in range(3))
    async with Jetstream([first, CLOSE], [first, second], [third]).serving() as server:
        await bench.run(feed(server), until=lambda: bench.metric("records_total", topic="tweets") == 2)
        assert (bench.metric("reconnects_total"), bench.metric("skipped_total", reason="repeat")) == (1, 1)
        await bench.run(feed(server), until=lambda: len(bench.records("tweets")) == 3)
    cursors = [query.get("cursor") for query in server.asked["/subscribe"]]
    assert cursors == [None, str(TIME - 5_000_000), str(TIME + 1 - 5_000_000)]
    assert [post["id"][-1] for post in bench.records("tweets")] == ["0", "1", "2"]


async def test_posts_with_only_a_name_are_kept_when_names_count_in_tweets(bench):
    script = [skeet("a", "nice weather", TIME), skeet("b", "bought Nvidia today", TIME + 1)]
    finder = MentionFinder(names_in_tweets=True)
    async with Jetstream(script).serving() as server:
        await bench.run(feed(server, finder=finder), until=lambda: bench.records("tweets"))
    assert [post["text"] for post in bench.records("tweets")] == ["bought Nvidia today"]


async def test_version_two_is_understood(bench, caplog):
    payload = {"did": "did:plc:anna", "time": "2025-03-04T15:00:02Z", **skeet("a", "$ACME", 0)["commit"]}
    script = [{"$type": "message", "payload": payload}, {"$type": "error", "error": "ConsumerTooSlow"}]
    async with Jetstream(script).serving() as server:
        await bench.run(feed(server, V2), until=lambda: len(server.asked[V2]) == 2)
    assert [post["time"] for post in bench.records("tweets")] == ["2025-03-04T15:00:02Z"]
    assert server.asked[V2][1]["cursor"] == "1741100397000000" and "ConsumerTooSlow" in caplog.text


async def test_an_outage_is_waited_out_and_a_wrong_address_is_not(bench):
    async with Jetstream().serving() as server:
        server.answers["/subscribe"] = [web.Response(status=status) for status in (503, 503, 404)]
        with pytest.raises(FeedError, match=r"404.*--bluesky-url"):
            await bench.run(feed(server))
    assert bench.waits == [5, 10] and bench.metric("connected") == 0


async def test_a_cursor_serves_one_process_and_one_format(bench):
    async with Jetstream().serving() as server:
        async with bench.running(feed(server)):
            await bench.until(lambda: bench.metric("connected"))
            with pytest.raises(InputError, match="another feed"):
                await feed(server)(bench.link).run()
        [cursor] = bench.state.glob("*.json")
        for content, message in (('{"version":2,"state":{}}', "format 2"), ("{", "damaged")):
            cursor.write_text(content)
            with pytest.raises(StateError, match=message):
                await bench.run(feed(server))


async def test_a_line_cut_short_by_a_crash_does_not_spoil_the_next(bench):
    async with bench.linked() as link:
        await link.outlet.put("tweets", [("1", b'{"id":1}')])
        [file] = bench.out.glob("tweets/*")
        file.write_bytes(b'{"id"')
        await link.outlet.put("tweets", [("2", b'{"id":2}'), ("3", b"x" * 300_000)])
    assert file.read_bytes() == b'{"id"\n{"id":2}\n'
