"""Loopback mocks of the vendors. Each connection plays the next script, and then stays open and silent."""

import asyncio
import json
import socket
from collections import defaultdict
from contextlib import asynccontextmanager
from datetime import date, datetime

from aiohttp import web

from tickertide.operators.trading_days import calendar, to_date, to_day

KEY, SECRET, TOKEN = "key-id-1234", "secret-5678", "bearer-9012"
CLOSE = object()  # ends the connection with no notice


class Vendor:
    """`answers[path]` are responses that come before the usual ones. `asked[path]` are the queries seen."""

    def __init__(self, *scripts):
        self.scripts = list(scripts)
        self.answers = defaultdict(list)
        self.asked = defaultdict(list)

    @asynccontextmanager
    async def serving(self):
        async def handle(request):
            self.asked[request.path].append(request.query)
            if self.answers[request.path]:
                return self.answers[request.path].pop(0)
            return await self.respond(request)

        runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener).start()
        self.http = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.ws = self.http.replace("http", "ws")
        try:
            yield self
        finally:
            await runner.cleanup()

    @staticmethod
    async def play(scripts, send):
        """A step is something to send, CLOSE, or an event to wait for."""
        for step in scripts.pop(0) if scripts else ():
            if step is CLOSE:
                return
            await (step.wait() if isinstance(step, asyncio.Event) else send(step))
        await asyncio.Event().wait()


async def _websocket(request):
    await (websocket := web.WebSocketResponse()).prepare(request)
    return websocket


class Jetstream(Vendor):
    async def respond(self, request):
        if ("collections" if "/xrpc/" in request.path else "wantedCollections") not in request.query:
            return web.Response(status=400)
        websocket = await _websocket(request)
        await self.play(self.scripts, websocket.send_json)
        return websocket


def skeet(key, text, time, **record):
    record = {"text": text, "createdAt": "2019-01-01T00:00:00Z", **record}
    commit = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": key, "record": record}
    return {"did": "did:plc:anna", "time_us": time, "kind": "commit", "commit": commit}


class AlpacaServer(Vendor):
    """`scripts` are the bar stream's. A login meets each code in `refusals` first."""

    def __init__(self, *scripts, news=(), refusals=()):
        super().__init__(*scripts)
        self.news_scripts, self.refusals = list(news), list(refusals)
        self.minutes, self.articles, self.actions, self.subscriptions = [], [], {}, []

    async def respond(self, request):
        if request.headers.get("Upgrade"):
            return await self._stream(request)
        if (request.headers["APCA-API-KEY-ID"], request.headers["APCA-API-SECRET-KEY"]) != (KEY, SECRET):
            return web.json_response({"message": f"bad {request.headers['APCA-API-SECRET-KEY']}"}, status=403)
        query = request.query
        if request.path == "/v1/corporate-actions":
            return web.json_response({"corporate_actions": self.actions, "next_page_token": None})

        def within(time):
            return query["start"] <= time <= query["end"]

        if request.path == "/v1beta1/news":
            items = [one for one in self.articles if within(one["created_at"])]
        elif query["timeframe"] == "1Min":
            items = [one for one in self.minutes if within(one["t"])]
        else:
            first, last = (to_day(date.fromisoformat(query[name][:10])) for name in ("start", "end"))
            days = [day for day in range(first, last + 1) if day in calendar()]
            symbols = query["symbols"].split(",")
            items = [
                prices("d", f"{to_date(day)}T05:00:00Z", daily_close(day), one)
                for one in symbols
                for day in days
            ]
            items = [one for one in items if within(one["t"])]
        at = int(query.get("page_token", 0))
        page = items[at : at + (100 if at else 1)]  # the first page is short
        token = str(at + len(page)) if at + len(page) < len(items) else None
        if request.path == "/v1beta1/news":
            return web.json_response({"news": page, "next_page_token": token})
        bars = defaultdict(list)
        for one in page:
            bars[one["S"]].append({name: value for name, value in one.items() if name not in "TS"})
        return web.json_response({"bars": bars, "next_page_token": token})

    async def _stream(self, request):
        websocket = await _websocket(request)
        await websocket.send_json([{"T": "success", "msg": "connected"}])
        if await websocket.receive_json() != {"action": "auth", "key": KEY, "secret": SECRET}:
            self.refusals.append(402)
        if self.refusals:
            await websocket.send_json(notice(self.refusals.pop(0)))
            return websocket
        await websocket.send_json([{"T": "success", "msg": "authenticated"}])
        self.subscriptions.append(await websocket.receive_json())
        await websocket.send_json([{"T": "subscription"}])
        await self.play(self.news_scripts if "news" in request.path else self.scripts, websocket.send_json)
        return websocket


def daily_close(day):
    return 40 + day % 7 / 4


def prices(kind, time, close, symbol="ACME"):
    return {"T": kind, "S": symbol, "o": 41, "h": 43, "l": 39, "c": close, "v": 100, "t": time}


def article(number, time, symbol="ACME"):
    texts = {"headline": "Acme&rsquo;s outlook rises", "summary": "<p>Orders rose.</p>"}
    return {"T": "n", "id": number, "created_at": time, "symbols": [symbol, "?!"], **texts}


def notice(code):
    return [{"T": "error", "code": code, "msg": "refused"}]


class XServer(Vendor):
    """A script's steps are messages, or bytes that go out as they are. `found` are search's pages."""

    STREAM, RULES, SEARCH = (
        "/2/tweets/search/stream",
        "/2/tweets/search/stream/rules",
        "/2/tweets/search/recent",
    )

    def __init__(self, *scripts, rules=(), found=()):
        super().__init__(*scripts)
        self.rules, self.found = list(rules), list(found)

    async def respond(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return web.json_response({"detail": request.headers["Authorization"]}, status=401)
        if request.path == self.SEARCH:
            at = int(request.query.get("next_token", 0))
            meta = {"next_token": str(at + 1)} if at + 1 < len(self.found) else {}
            return web.json_response({"data": self.found[at], "meta": meta} if self.found else {"meta": meta})
        if request.path == self.RULES:
            return web.json_response(await self._rules(request))
        if not self.rules:
            return web.Response(status=409)
        await (response := web.StreamResponse()).prepare(request)

        async def send(step):
            await response.write(step if isinstance(step, bytes) else json.dumps(step).encode() + b"\r\n")
            await asyncio.sleep(0.002)

        await self.play(self.scripts, send)
        return response

    async def _rules(self, request):
        if request.method == "GET":  # one rule a page
            at = int(request.query.get("pagination_token", 0))
            meta = {"next_token": str(at + 1)} if at + 1 < len(self.rules) else {}
            return {"data": self.rules[at : at + 1], "meta": meta}
        change = await request.json()
        self.rules = [
            rule for rule in self.rules if rule["id"] not in change.get("delete", {}).get("ids", ())
        ]
        self.rules += [{"id": rule["value"], **rule} for rule in change.get("add", ())]
        return {"meta": {}}


def x_post(number, text="$ACME to 48", time="2025-03-04T15:00:02.000Z", **more):
    """Its id holds its time, as X's do."""
    milliseconds = round(datetime.fromisoformat(time).timestamp() * 1000)
    post_id = str((milliseconds - 1288834974657 << 22) + number)
    return {"id": post_id, "created_at": time, "author_id": "44", "text": text, **more}


class Wire(Vendor):
    """A polled feed, whose version changes with its `body`."""

    MODIFIED = "Tue, 04 Mar 2025 15:00:00 GMT"

    def __init__(self, body):
        super().__init__()
        self.body, self.unchanged = body, 0

    async def respond(self, request):
        version = f'W/"{hash(self.body)}"'
        if [request.headers.get(name) for name in ("If-None-Match", "If-Modified-Since")] == [
            version,
            self.MODIFIED,
        ]:
            self.unchanged += 1
            return web.Response(status=304)
        headers = {"ETag": version, "Last-Modified": self.MODIFIED}
        return web.Response(text=self.body, content_type="application/xml", headers=headers)


def rss(*items):
    return f'<rss version="2.0"><channel>{"".join(f"<item>{item}</item>" for item in items)}</channel></rss>'
