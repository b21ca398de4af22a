"""Plain text finds its stocks through the packaged list."""

from pathlib import Path

import pytest

from tickertide import limits
from tickertide.operators.annotate.mentions import RELEVANT, MentionFinder

FINDER = MentionFinder()
# Kept out of what the weights learn from. iRobot is no longer listed.
HEADLINES = [
    line.split("\t") for line in Path(__file__).with_name("plain_headlines.tsv").read_text().splitlines()
]


def relevance(text, symbols=(), finder=FINDER):
    [found] = finder.in_texts([text], [symbols])
    return {span.symbol: found.relevance.get(span.symbol, 1) for span in found.spans}


def subjects(text, symbols=(), finder=FINDER):
    return {symbol for symbol, chance in relevance(text, symbols, finder).items() if chance >= RELEVANT}


@pytest.mark.parametrize(("headline", "expected"), HEADLINES)
@pytest.mark.parametrize("style", [str, str.title, str.upper])
def test_a_plain_headline_is_about_its_stocks_and_no_other(headline, expected, style):
    assert subjects(style(headline).replace("Amd", "AMD")) == set(expected.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lilly, J&J and P&G rise as TSMC slips", "LLY JNJ PG TSM"),
        ("McDonald\u2019s and Lowe's report", "MCD LOW"),
        ("AT&amp;T and T-Mobile cut prices", "T TMUS"),
        ("Estée Lauder and Exxon\u00a0Mobil gain on Nvi\u200bdia", "EL XOM NVDA"),
        ("eBay falls, lululemon sinks", "EBAY LULU"),
        ("Is AMD cheap? Chip leader (NVDA) is not", "AMD NVDA"),
        ("Kura Sushi and Vuzix cut forecasts", "KRUS VUZI"),
        ("Apple Hospitality raises its dividend", "APLE"),
        ("Marathon (MARA) mines more", "MARA"),
        ("Berkshire (BRK-A) sells a stake", "BRK.B"),
        ("Gap misses estimates; Visa and Shell beat", "GAP V SHEL"),
        ("Allstate (ALL) and C3.ai (AI) jump", "ALL AI"),
        ("Price Target Raised", ""),
        ("Target Price Raised", ""),
        ("Target price target cut to $90", "TGT"),
        ("ALL eyes on the CEO as AI hits IT budgets", ""),
        ("Nasdaq slips and Dow falls 300 points", ""),
        ("Court Moves to Block Deal as Wage Gap Grows", ""),
        ("New Zealand and New Jersey vote on Monday", ""),
        ("Telus (TSX: T) and Canadian rail (CNR.TO) gain", "TU"),
        ("JP Morgan, Wal-Mart and United Health rise", "JPM WMT UNH"),
        ("Vertex Energy (NASDAQ: VTNR) and Delta Electronics (TPE: 2308) fall", "VTNR"),
        ("Sony Corp (TYO: 6758) and Tesla Energy (NASDAQ: TSLA) gain", "SONY TSLA"),
        ("Nvidia Partners With Acme (NASDAQ: ACME)", "NVDA ACME"),
        ("u/Nvidia_Bull and @Mr_Tesla said so in r/NVDA_Stock and on google.com/finance", ""),
        ("See https://example.com/Pfizer or ask @Tesla", ""),
    ],
)
def test_names_are_read_in_context(text, expected):
    assert list(relevance(text)) == expected.split()


@pytest.mark.parametrize(
    ("text", "subject", "passing"),
    [
        ("Wells Fargo raises Apple price target", "AAPL", "WFC"),
        ("Barclays (NYSE: BCS) upgrades Etsy", "ETSY", "BCS"),
        ("Citi upgrades Goldman Sachs", "GS", "C"),
        ("Morgan Stanley downgraded by Citi", "MS", "C"),
        ("UBS raises Target price target to $120", "TGT", "UBS"),
        ("Chewy is cheap, Morningstar says", "CHWY", "MORN"),
        ("Lyft rival Uber beats estimates", "UBER", "LYFT"),
        ("Intel cuts jobs\nThe chipmaker has lost ground. Qualcomm reports next week.", "INTC", "QCOM"),
    ],
)
def test_brokers_publishers_and_rivals_are_named_with_low_relevance(text, subject, passing):
    found = relevance(text)
    assert found.keys() == {subject, passing}
    assert 0 < found[passing] < RELEVANT < found[subject]


def test_a_summary_gives_the_subject_only_in_its_first_sentence():
    assert subjects("Drug trial fails\nPfizer ended the study. Microsoft hosts the call.") == {"PFE"}
    assert subjects("Storm hits Texas\nRoads were closed. Image source: Getty Images.") == set()


def test_a_broker_is_the_subject_of_its_own_news():
    assert subjects("Morgan Stanley beats on revenue") == {"MS"}


def test_a_tag_that_the_text_does_not_bear_out_is_low():
    assert relevance("New iPhone sells out", ["AAPL"]) == {"AAPL": 0.4}
    assert relevance("Etsy Price Target Raised", ["TGT"])["TGT"] == 0.1
    assert relevance("Stocks close higher", ["AAPL", "MSFT"]) == {"AAPL": 0.1, "MSFT": 0.1}
    assert relevance("Stocks close higher", ["ACME"]) == {"ACME": 0.4}


def test_a_tag_whose_name_is_unknown_is_trusted_where_the_text_may_name_it():
    assert subjects("Amazon drops its bid for iRobot", ["IRBT"]) == {"AMZN", "IRBT"}
    assert "FB" in subjects("Facebook beats estimates", ["FB"])
    assert subjects("Apple beats estimates", ["ACME"]) == {"AAPL"}
    assert relevance("Acme beats estimates", ["ACME"]) == {"ACME": 1}
    assert subjects("Nike Sinks Before Sales Data", ["NKE", "SPY", "BTCUSD"]) == {"NKE"}
    assert relevance("Stocks close higher", ["AAPL"], MentionFinder(company_list=False)) == {"AAPL": 1}


def test_a_tag_settles_a_shared_name():
    assert subjects("Vertex raises guidance") == {"VRTX"}
    assert subjects("Vertex raises guidance", ["VERX"]) == {"VERX"}


def test_one_company_gives_one_symbol_unless_another_class_is_asked_for():
    text = "Google raises prices"
    assert subjects(text) == subjects(text, finder=MentionFinder(watchlist={"GOOG", "GOOGL"})) == {"GOOGL"}
    assert subjects(text, ["GOOG"]) == subjects(text, finder=MentionFinder(watchlist={"GOOG"})) == {"GOOG"}
    assert subjects("Alphabet (NASDAQ: GOOG) raises prices") == {"GOOG"}
    assert subjects(text, ["GOOG", "GOOGL"]) == {"GOOG", "GOOGL"}


def test_a_users_names_add_to_the_list_and_win_over_it():
    names = {"FB": ["Facebook, Inc."], "GOOGL": ["Waymo"], "GS": ["Goldman"], "VERX": ["Vertex"]}
    finder = MentionFinder(names)
    assert subjects("Facebook, Vertex and Pfizer rise", finder=finder) == {"FB", "VERX", "PFE"}
    assert subjects("Waymo expands", finder=finder) == subjects("Google expands", finder=finder) == {"GOOGL"}
    assert subjects("Goldman upgrades Etsy", finder=finder) == {"ETSY"}
    assert subjects("Facebook and Pfizer rise", finder=MentionFinder(names, company_list=False)) == {"FB"}


def test_tweets_have_only_cashtags_unless_names_are_asked_for():
    text = "sold my nvidia for GME and $F, going ALL in, my DD says so"
    assert [span.symbol for span in FINDER.in_tweet(text)] == ["F"]
    assert [span.symbol for span in MentionFinder(names_in_tweets=True).in_tweet(text)] == [
        "NVDA",
        "GME",
        "F",
    ]


def test_mentions_do_not_depend_on_the_other_posts():
    texts = [
        "Vertex Inc. (VERX) and Southern Co rise",
        "Vertex falls",
        "",
        "Southern storms",
        "Morgan",
        "Stanley",
    ]
    alone = [FINDER.in_texts([text], [()])[0] for text in texts]
    assert FINDER.in_texts(texts, [()] * len(texts)) == alone


def test_names_never_take_a_post_past_the_limits():
    tickers = [symbol for symbol in FINDER.directory.symbols[:600] if len(symbol) == 4]
    spans = FINDER.in_news("Movers: " + ", ".join(tickers * 4) + " and $ACME", ["GLBX"])
    assert len({span.symbol for span in spans}) == limits.SYMBOLS_A_POST
    assert {"ACME", "GLBX"} < {span.symbol for span in spans}
    assert len(FINDER.in_news("Pfizer, " * 1000, ())) == limits.MENTIONS_A_POST
