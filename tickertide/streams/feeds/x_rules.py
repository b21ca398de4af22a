"""The filtered stream's rules, made from the watchlist. Rules with another tag are left alone."""

import logging
from collections.abc import Iterable, Mapping

from msgspec import Raw, Struct

from tickertide.streams.feeds.link import FeedError, Link

log = logging.getLogger(__name__)

TAG = "tickertide"
_QUERY_CHARACTERS = 512  # search's limit, under the stream's, so that one query serves both


class Rule(Struct):
    id: str = ""
    value: str = ""
    tag: str | None = None


class Meta(Struct):
    next_token: str | None = None


class _Answer(Struct):
    data: list[Rule] | None = None
    errors: list[Raw] | None = None
    meta: Meta | None = None


def queries(watchlist: Iterable[str], retweets: bool) -> list[str]:
    """
    >>> queries(["GLBX", "ACME"], retweets=False)
    ['($ACME OR $GLBX) lang:en -is:retweet']
    """
    template = "({}) lang:en" if retweets else "({}) lang:en -is:retweet"
    groups: list[str] = []
    for symbol in sorted(watchlist):
        cashtag = f"${symbol.removeprefix('^')}"
        if groups and len(template.format(f"{groups[-1]} OR {cashtag}")) <= _QUERY_CHARACTERS:
            groups[-1] += f" OR {cashtag}"
        else:
            groups.append(cashtag)
    return [template.format(group) for group in groups]


async def install(link: Link, url: str, headers: Mapping[str, str], wanted: list[str]) -> None:
    """Make the rules with our tag equal to `wanted`. They live on X's side and outlast a connection."""
    rules: list[Rule] = []
    params: dict[str, str] = {}
    while True:
        page = await link.call(url, _Answer, headers, params=params)
        rules += page.data or ()
        if not (page.meta and page.meta.next_token):
            break
        params = {"pagination_token": page.meta.next_token}
    if others := sum(rule.tag != TAG and rule.value not in wanted for rule in rules):
        log.warning(
            "x: this app has %d other rules; X bills their posts too, so they count to the cap", others
        )
    stale = [rule.id for rule in rules if rule.tag == TAG and rule.value not in wanted]
    missing = [{"value": value, "tag": TAG} for value in wanted if all(rule.value != value for rule in rules)]
    for needed, change in ((stale, {"delete": {"ids": stale}}), (missing, {"add": missing})):
        if needed:
            answer = await link.call(url, _Answer, headers, json=change)
            for error in map(bytes, answer.errors or ()):
                if b"duplicate-rules" not in error:
                    raise FeedError(f"X refused a rule ({link.quote(error)}): check --symbols")
