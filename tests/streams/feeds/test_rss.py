import pytest
from aiohttp import web

from tests.streams.feeds.vendors import Wire, rss
from tickertide.streams.feeds.link import FeedError
from tickertide.streams.feeds.markup import html_to_text
from tickertide.streams.feeds.rss import FEED_BYTES, Rss

PLANT = (
    "<guid>1</guid><title>Acme (NYSE: ACME) opens a plant</title>"
    "<pubDate>Tue, 04 Mar 2025 10:00:00 -0500</pubDate>"
    "<description>&lt;p&gt;R&amp;amp;D &lt;b&gt;doubles&lt;/b&gt;.&lt;/p&gt;"
    "&lt;p&gt;More.&lt;/p&gt;</description>"
)
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom">
<entry><id>a</id><title>Globex Corporation cuts its forecast</title><updated>2025-03-04T15:00:00Z</updated>
<summary>Sales &lt;3% of plan</summary></entry>
<entry><id>b</id><title>Dividend declared</title><category term="NYSE:ACME"/>
<updated>2031-01-01T00:00:00Z</updated></entry>
<entry><id>c</id><title>Rain is forecast</title></entry></feed>"""


def feed(server, *paths, **options):
    return lambda link: Rss(link, [server.http + path for path in paths or ["/"]], **options)


async def test_items_are_sent_once_across_polls_and_restarts(bench):
    async with Wire(rss(PLANT)).serving() as server:
        await bench.run(feed(server), until=lambda: server.unchanged)
        server.body, server.unchanged = rss("<title>No id or date</title>", PLANT), 0
        await bench.run(feed(server), until=lambda: server.unchanged)
    assert [{**item, "id": None} for item in bench.records("news")] == [
        {
            "id": None,
            "time": "2025-03-04T15:00:00Z",
            "headline": "Acme (NYSE: ACME) opens a plant",
            "summary": "R&D doubles. More.",
            "symbols": ["ACME"],
        },
        {"id": None, "time": "2025-03-04T15:05:00Z", "headline": "No id or date"},
    ]


async def test_symbols_come_from_company_names_and_categories(bench):
    options = {"watchlist": frozenset({"ACME", "GLBX"}), "names": {"GLBX": ["Globex Corporation"]}}
    async with Wire(ATOM).serving() as server:
        await bench.run(feed(server, **options), until=lambda: server.unchanged)
    assert [(item["symbols"], item["time"], item.get("summary")) for item in bench.records("news")] == [
        (["ACME"], "2025-03-04T15:05:00Z", None),
        (["GLBX"], "2025-03-04T15:00:00Z", "Sales <3% of plan"),
    ]


async def test_the_packaged_list_names_stocks_and_items_without_one_are_counted(bench, caplog):
    caplog.set_level("INFO")
    titles = ["Pfizer cuts guidance", "Rain is forecast", "Rates stay as they are"]
    async with Wire(rss(*(f"<title>{title}</title>" for title in titles))).serving() as server:
        await bench.run(feed(server), until=lambda: server.unchanged)
    assert [item.get("symbols") for item in bench.records("news")] == [None, None, ["PFE"]]
    assert bench.metric("items_without_stock_total") == 2
    assert "2 of 3 new items named no stock" in caplog.text


async def test_bad_answers_are_waited_out(bench, caplog):
    async with Wire(rss(PLANT)).serving() as server:
        server.answers["/"] = [
            web.Response(status=429, headers={"Retry-After": "900"}),
            web.Response(status=503, headers={"Retry-After": "Tue, 04 Mar 2025 15:15:00 GMT"}),
            web.Response(text="<html><body>Are you a robot?</body></html>", content_type="text/html"),
            web.Response(text='<!DOCTYPE rss [<!ENTITY a "aaaa">]>' + rss("<title>&a;</title>")),
            web.Response(body=b" " * (FEED_BYTES + 1)),
        ]
        await bench.run(feed(server, "/?key=private"), until=lambda: server.unchanged)
    assert bench.waits[:3] == [900, 600, 60] and len(bench.records("news")) == 1
    assert all(cause in caplog.text for cause in ("not RSS or Atom", "XML entities", "larger than the limit"))
    assert "private" not in caplog.text


async def test_a_moved_feed_is_followed_and_a_gone_one_is_dropped(bench):
    async with Wire(rss(PLANT)).serving() as server:
        server.answers["/old"] = [web.Response(status=301, headers={"Location": "/new"})]
        server.answers["/gone"] = [web.Response(status=410)]
        async with bench.running(feed(server, "/old", "/gone")):
            await bench.until(lambda: server.unchanged)
            assert bench.metric("connected") == 1
            server.answers["/new"] = [web.Response(status=404), web.Response(status=410)]
            with pytest.raises(FeedError, match=r"no feed is left.*410"):
                await bench.until(lambda: False)
    assert len(server.asked["/old"]) == len(server.asked["/gone"]) == 1


@pytest.mark.parametrize(
    ("html", "text"),
    [("Buy AT&T", "Buy AT&T"), ("a<br>b<script>c()</script> 1 < 2", "a b 1 < 2"), ("<i>A</i>cme", "Acme")],
)
def test_html_becomes_text(html, text):
    assert html_to_text(html) == text
