"""`tickertide feed`: a live source to the input topics, or to files."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tickertide.cli.options import (
    ClusterOptions,
    CompanyList,
    Names,
    NamesInTweets,
    Symbols,
    names_of,
    watchlist_of,
)
from tickertide.cli.progress import showing_progress
from tickertide.errors import InputError
from tickertide.streams.feeds.destination import Destination

Watchlist = Annotated[str, Option(metavar="A,B|FILE", help="The watchlist, or a file that lists it.")]


def _day(*names: str, text: str) -> Any:
    return Option(*names, metavar="DATE", formats=["%Y-%m-%d"], help=text)


def _url(text: str) -> Any:
    return Option(metavar="URL", help=text)


def _destination(
    out: Annotated[Path | None, Option(metavar="DIR", help="Write files there, instead of to Kafka.")] = None,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Write files there, as well as to Kafka.")
    ] = None,
    data_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where cursors are kept.", show_default="the user's state folder"),
    ] = None,
    metrics_port: Annotated[int | None, Option(min=1, max=65535, help="Serve /metrics on this port.")] = None,
    metrics_host: Annotated[str, Option(help="The address that /metrics listens on.")] = "127.0.0.1",
) -> Destination:
    if out and record:
        raise InputError("give --out for files alone or --record for files and Kafka, not both")
    return Destination(out or record, out is None, data_dir, metrics_host, metrics_port)


DestinationOptions = Annotated[Destination, _destination]


def alpaca(
    symbols: Watchlist,
    to: DestinationOptions,
    cluster: ClusterOptions,
    exchanges: Annotated[Literal["iex", "sip"], Option(help="Stream IEX (free) or all exchanges.")] = "iex",
    with_news: Annotated[bool, Option("--with-news/--no-news", help="Stream the news too.")] = True,
    start: Annotated[
        datetime | None, _day("--from", text="Save history from this day to --out, and end.")
    ] = None,
    end: Annotated[datetime | None, _day("--to", text="The last day of that history.")] = None,
    alpaca_stream_url: Annotated[str, _url("The streams' base.")] = "wss://stream.data.alpaca.markets",
    alpaca_api_url: Annotated[str, _url("The REST API's base.")] = "https://data.alpaca.markets",
) -> None:
    """Bars, corporate actions and news from Alpaca. Keys: APCA_API_KEY_ID and APCA_API_SECRET_KEY.

    Example: tickertide feed alpaca --symbols AAPL,MSFT
    """
    from tickertide.streams.feeds.alpaca import Alpaca
    from tickertide.streams.feeds.alpaca_history import KEY_VARIABLES, AlpacaHistory
    from tickertide.streams.feeds.link import Link
    from tickertide.streams.feeds.running import checked_url, key_from, run_feed

    if (start and to.kafka) or (end and not start):
        raise InputError("history needs --from DATE and --out DIR; `tickertide publish` sends it on to Kafka")
    key, secret = map(key_from, KEY_VARIABLES)
    api = checked_url("--alpaca-api-url", alpaca_api_url, "https", carries_key=True).rstrip("/")
    stream = checked_url("--alpaca-stream-url", alpaca_stream_url, "wss", carries_key=True).rstrip("/")
    watchlist = sorted(watchlist_of(symbols) or ())

    async def follow(link: Link) -> None:
        history = AlpacaHistory(link, api, key, secret, watchlist, exchanges)
        if start:
            with showing_progress() as progress:
                await history.save(start.date(), end.date() if end else None, with_news, progress)
        else:
            await Alpaca(link, history, stream, with_news).run()

    run_feed("alpaca", to, cluster, follow, (key, secret))


def bluesky(
    to: DestinationOptions,
    cluster: ClusterOptions,
    symbols: Symbols = None,
    names_in_tweets: NamesInTweets = False,
    names: Names = None,
    bluesky_url: Annotated[
        str, _url("A Jetstream endpoint, of either version.")
    ] = "wss://jetstream2.us-east.bsky.network/subscribe",
) -> None:
    """Bluesky's posts with cashtags. It needs no key.

    Example: tickertide feed bluesky
    """
    from tickertide.operators.annotate.mentions import MentionFinder
    from tickertide.streams.feeds.bluesky import Bluesky
    from tickertide.streams.feeds.running import checked_url, run_feed

    url, watchlist = checked_url("--bluesky-url", bluesky_url, "wss"), watchlist_of(symbols)
    finder = MentionFinder(names_of(names), watchlist, names_in_tweets=names_in_tweets)
    run_feed("bluesky", to, cluster, lambda link: Bluesky(link, url, watchlist, finder).run())


def x(
    symbols: Watchlist,
    to: DestinationOptions,
    cluster: ClusterOptions,
    spending_cap: Annotated[float, Option(min=0, max=1e6, help="Stop at this many dollars a month.")] = 10,
    post_price: Annotated[float, Option(min=1e-6, max=1, help="The dollars that X bills a post.")] = 0.005,
    retweets: Annotated[bool, Option(help="Read retweets too. X bills each, and its original.")] = False,
    x_url: Annotated[str, _url("The API's base.")] = "https://api.x.com",
) -> None:
    """X's posts on the watchlist's cashtags. X bills each post. Key: X_BEARER_TOKEN.

    Example: tickertide feed x --symbols AAPL,MSFT --spending-cap 25
    """
    from tickertide.streams.feeds.running import checked_url, key_from, run_feed
    from tickertide.streams.feeds.x import TOKEN_VARIABLE, X

    if not spending_cap + post_price > 0:
        raise InputError("--spending-cap and --post-price must be numbers of dollars")
    token, watchlist = key_from(TOKEN_VARIABLE), watchlist_of(symbols) or frozenset()
    url = checked_url("--x-url", x_url, "https", carries_key=True).rstrip("/")
    run_feed(
        "x",
        to,
        cluster,
        lambda link: X(link, url, token, watchlist, spending_cap, post_price, retweets).run(),
        [token],
    )


def rss(
    url: Annotated[list[str], _url("A feed's address. May repeat.")],
    to: DestinationOptions,
    cluster: ClusterOptions,
    symbols: Symbols = None,
    names: Names = None,
    company_list: CompanyList = True,
    every: Annotated[int, Option(min=1, metavar="SECONDS", help="The time between polls.")] = 60,
) -> None:
    """News from RSS and Atom feeds.

    Example: tickertide feed rss --url https://news.example.com/markets.xml
    """
    from tickertide.streams.feeds.rss import Rss
    from tickertide.streams.feeds.running import checked_url, run_feed

    urls, watchlist = [checked_url("--url", one, "https") for one in url], watchlist_of(symbols)
    aliases = names_of(names)
    run_feed("rss", to, cluster, lambda link: Rss(link, urls, every, watchlist, aliases, company_list).run())
