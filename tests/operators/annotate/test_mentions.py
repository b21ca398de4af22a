import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.records import canonical_symbol

NAMES = {
    "ACME": ["Acme Widget Holdings, Inc.", "Roadrunner"],
    "GLBX": ["The Globex Corporation"],
    "SO": ["The Southern Company"],
    "TOT": ["TOTAL S.A."],
    "PG": ["Procter & Gamble"],
    "TWIN.A": ["Twin Peaks plc"],
    "TWIN.B": ["Twin Peaks Ltd"],
}
FINDER = MentionFinder(NAMES, company_list=False)
LISTED = MentionFinder(NAMES)


def spelled(text, spans):
    return [(text[span.start : span.end], span.symbol) for span in spans]


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("$ACME up, $glbx down, $ACME's turn", ["ACME", "GLBX", "ACME"]),
        ("$brk-a $BRK.B $BRK_B $BRK/B", ["BRK.A", "BRK.B", "BRK.B", "BRK.B"]),
        ("$T.TO is not $T. $ES_F $BTC.X", ["T.TO", "T", "ES.F", "BTC.X"]),
        ("$ACME.It rose, $ACME-backed, $ACME/$GLBX", ["ACME", "ACME", "ACME", "GLBX"]),
        ("$ACME$GLBX ($F) 🚀$X🚀 买$BABA股票", ["ACME", "GLBX", "F", "X", "BABA"]),
        ("$100 $5m $.50 US$ A$AP $$$money $TOOLONGX $AB1 $Société", []),
        ("RT $ACME and $AAP…", ["ACME"]),
        ("$ACME and $AAP… http://t.co/x", ["ACME"]),
        ("$ACME… what a day", ["ACME"]),
        ("https://example.com/?q=$ACME https://example.com/$GLBX $F", ["F"]),
        ("", []),
        ("$NASDAQ:ACME, $nyse:brk.b and $TSX:T", ["ACME", "BRK.B", "T.TO"]),
        ("$T:CA $BP:LN $ACME:NASDAQ $ACME:US $ACME:up", ["T.CA", "BP.LN", "ACME", "ACME", "ACME"]),
        ("$BTC-USD $eth-usdt $EUR/USD $ACME-USA", ["BTC.USD", "ETH.USDT", "EUR.USD", "ACME"]),
        ("$BAC-PL $BAC.PL $BAC.PR.L $bac-pl", ["BAC.PL", "BAC.PL", "BAC.PR.L", "BAC.PL"]),
        (
            "$BAC^L $BAC-L $BAC/PRL $BAC^ $BAC-I think $CRYPTO:BTC",
            ["BAC.PL", "BAC.L", "BAC.PRL", "BAC", "BAC", "BTC.X"],
        ),
        ("$GE-N $AAPL-Q", ["GE", "AAPL"]),
        ("$ACME-U $ACME-WT $ACME.WS $ACME-RT", ["ACME.U", "ACME.WT", "ACME.WS", "ACME.RT"]),
        ("$ACME-PT raised, $ACME-U.S. sales, $ACME-UP, $KO/PG", ["ACME", "ACME", "ACME", "KO"]),
        ("$ACME-a great buy, $acme.a gem, $BRK-a is dear, $ACME-A", ["ACME", "ACME", "BRK.A", "ACME.A"]),
        (
            "$\u200bACME $AC\u00adME $ACME\u200bis up\u00a0$F \uff04GLBX",
            ["ACME", "ACME", "ACME", "F", "GLBX"],
        ),
    ],
)
def test_cashtags(text, symbols):
    assert [span.symbol for span in FINDER.in_tweet(text)] == symbols


@pytest.mark.parametrize(
    ("text", "symbols", "expected"),
    [
        ("Initech (NYSE: INIT) and (Nasdaq:HOOL.A)", [], [("INIT", "INIT"), ("HOOL.A", "HOOL.A")]),
        ("NASDAQ: STOCKS FALL. NYSE: S&P slips", [], []),
        ("Globex's chief joins Acme Widget", [], [("Globex", "GLBX"), ("Acme Widget", "ACME")]),
        ("GLOBEX BUYS ROADRUNNER", [], [("GLOBEX", "GLBX"), ("ROADRUNNER", "ACME")]),
        ("A roadrunner, Globexia and https://example.com/Globex", [], []),
        ("Procter &amp; Gamble rises", [], [("Procter &amp; Gamble", "PG")]),
        ("Total sales in Southern Spain", [], []),
        ("Southern lifts outlook", ["SO"], [("Southern", "SO")]),
        ("Acme lifts outlook", [], []),
        ("Acme lifts outlook", ["ACME"], [("Acme", "ACME")]),
        ("Outlook lifted at $F", ["NEW", "F", "NEW"], [("$F", "F"), ("", "NEW")]),
        ("Twin Peaks falls", [], [("Twin Peaks", "TWIN.A")]),
        ("Twin Peaks falls", ["TWIN.B"], [("Twin Peaks", "TWIN.B")]),
    ],
)
@pytest.mark.parametrize("finder", [FINDER, LISTED], ids=["alone", "over the list"])
def test_news_mentions(finder, text, symbols, expected):
    assert spelled(text, finder.in_news(text, symbols)) == expected


@pytest.mark.parametrize(
    "listing",
    [
        "NYSE:\u00a0ACME",
        "NYSE :  ACME",
        "NYSE:\u200b\u202fACME",
        "NYSE:&nbsp;ACME",
        "NYSE: [ACME](#q)",
        "NASDAQ: $ACME",
        'NYSE:<a href="https://example.com/q">ACME</a>',
        "NYSE/TSX: ACME",
        "TSX and NYSE American: ACME",
        "TSX: AMD; Nasdaq GS: ACME",
        " ARCA:ACME ",
        "OTC Pink: ACME",
    ],
)
def test_a_listing_survives_spaces_markup_and_other_exchanges(listing):
    assert [span.symbol for span in LISTED.in_news(f"The firm ({listing}) rises", ())] == ["ACME"]


def test_a_known_stocks_name_is_found_in_any_case_but_not_in_handles_or_cashtags():
    text = "$acme: acme widget beats, says @acme #Roadrunner"
    assert spelled(text, FINDER.name_spans(text, "ACME")) == [("acme widget", "ACME"), ("Roadrunner", "ACME")]
    assert FINDER.name_spans(text, "UNLISTED") == []


PIECES = ["$", "ACME", "Acme", " Widget", "Pfizer", "AMD", "&", "amp;", "NYSE:", *".-a …_()\n\u200b🚀"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_spans_are_in_order_apart_and_canonical(text):
    spans = [span for span in LISTED.in_news(text, ["ACME"]) if span.end]
    assert all(left.end <= right.start for left, right in pairwise(spans))
    assert all(span.symbol == canonical_symbol(span.symbol) for span in spans)


def test_cashtags_agree_with_twitters_own_on_acl18(real_data):
    both = ours = theirs = 0
    with gzip.open(real_data / "acl18/tweets.jsonl.gz") as lines:
        for tweet in map(json.loads, lines):
            if "retweeted_status" not in tweet:  # a retweet's entities also cover the text that was cut off
                found = {span.symbol for span in FINDER.in_tweet(tweet["text"])}
                listed = {canonical_symbol(one["text"]) for one in tweet["entities"]["symbols"]}
                both, ours, theirs = both + len(found & listed), ours + len(found), theirs + len(listed)
    print(f"precision {both / ours:.4f}, recall {both / theirs:.4f}")
    assert both / ours > 0.99
    assert both / theirs > 0.99
