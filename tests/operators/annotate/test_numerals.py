import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickertide.models.spans import Span
from tickertide.operators.annotate.numerals import find_figures


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$1.2B", [("1.2B", 1.2e9)]),
        ("3,400 and 1,234,567.89", [("3,400", 3400), ("1,234,567.89", 1234567.89)]),
        ("15%, 2.5 percent", [("15%", 15), ("2.5 percent", 2.5)]),
        ("48k 1.1K", [("48k", 48000), ("1.1K", 1100)]),
        ("180-185", [("180", 180), ("185", 185)]),
        ("$180-$185", [("180", 180), ("185", 185)]),
        ("$1.2-1.5B", [("1.2", 1.2e9), ("1.5B", 1.5e9)]),
        ("900 to 1.2k", [("900", 900), ("1.2k", 1200)]),
        ("in 2019 to 3000 million", [("2019", 2019), ("3000 million", 3e9)]),
        ("up 5 to 80 million", [("5", 5), ("80 million", 8e7)]),
        ("EUR131m, 7 bln, 2.3 million", [("131m", 131e6), ("7 bln", 7e9), ("2.3 million", 2.3e6)]),
        ("-3.5% (-$0.05) $-2 +4", [("-3.5%", -3.5), ("-$0.05", -0.05), ("-2", -2), ("4", 4)]),
        ("COVID-19, 5%-7%, PT - 50", [("19", 19), ("5%", 5), ("7%", 7), ("50", 50)]),
        ("avg .30, wow...12.", [(".30", 0.3), ("12", 12)]),
        ("10,20,30", [("10", 10), ("20", 20), ("30", 30)]),
        ("50ma 5m chart 3min 2b 10-K", [("50", 50), ("5", 5), ("3", 3), ("2b", 2e9), ("10", 10)]),
        (
            "50 cents, 5-7 cents, .14 cents, 3 centers",
            [("50 cents", 0.5), ("5", 0.05), ("7 cents", 0.07), (".14 cents", 0.14), ("3", 3)],
        ),
        ("its 10K filing", [("10", 10)]),
        ("8K filed by Acme", [("8", 8)]),
        ("good news, added 10k shares", [("10k", 1e4)]),
        (
            "$15.4 B, $500 M, 6.1 K, a $5-billion deal",
            [("15.4 B", 15.4e9), ("500 M", 5e8), ("6.1 K", 6100), ("5-billion", 5e9)],
        ),
        ("2 B honest, $50 b/c, $45 M&A", [("2", 2), ("50", 50), ("45", 45)]),
        ("between $1.2 and $1.5 billion", [("1.2", 1.2e9), ("1.5 billion", 1.5e9)]),
        ("at $12 and $15 billion in cash", [("12", 12), ("15 billion", 15e9)]),
        ("rev $950-$1.05B", [("950", 9.5e8), ("1.05B", 1.05e9)]),
        ("52¢, 48 cts, a 50-cent rise", [("52¢", 0.52), ("48 cts", 0.48), ("50-cent", 0.5)]),
        ("EPS 52c vs 48c", [("52c", 0.52), ("48c", 0.48)]),
        ("declares 22c quarterly dividend", [("22c", 0.22)]),
        ("iPhone 5c, Jan 25c, EPS beat and my 95c print", [("5", 5), ("25", 25), ("95", 95)]),
        ("EPS $0.17 vs. ($0.13)", [("0.17", 0.17), ("0.13", -0.13)]),
        ("support ($9.50), dividend ($0.05)", [("9.50", 9.5), ("0.05", 0.05)]),
        ("Charter gains 3M subscribers", [("3M", 3e6)]),
        ("15m looks bearish on the 5m", [("15", 15), ("5", 5)]),
        ("breakout on 10m volume and a $5m buy", [("10m", 1e7), ("5m", 5e6)]),
        ("targets 100,105,110", [("100", 100), ("105", 105), ("110", 110)]),
        ("target 18,020", [("18,020", 18020)]),
        ("support 185,180", [("185", 185), ("180", 180)]),
        ("support 110,100, sold 185,180", [("110,100", 110100), ("185,180", 185180)]),
        ("3M Co. to pay $3M, and 3M is up", [("3M", 3e6)]),
        ("sold 3M phones, up from 3M", [("3M", 3e6), ("3M", 3e6)]),
        ("sold 10m iPhones, bullish", [("10m", 1e7)]),
        ("raised 5m to test support, a high for 15m fans", [("5m", 5e6), ("15m", 15e6)]),
        ("bullish on the 10m buyback", [("10m", 1e7)]),
        ("5m and 15m charts, RSI (30m), breakout on 60m", [("5", 5), ("15", 15), ("30", 30), ("60", 60)]),
        ("60m $AB Upper Trendline, $CD (5m): bounce", [("60", 60), ("5", 5)]),
        ("added 10k on the news", [("10k", 1e4)]),
        ("bought 8k before the SEC report", [("8k", 8e3)]),
        ("Acme files an 8K", [("8", 8)]),
        ("revenue $1.2  billion, up 5   %", [("1.2  billion", 1.2e9), ("5   %", 5)]),
        ("sold 5m low cost phones and 2m high-end ones", [("5m", 5e6), ("2m", 2e6)]),
        ("bought 5m low, sold 15m high of day", [("5", 5), ("15", 15)]),
        ("filed 10k layoffs notices, files 8k new patents", [("10k", 1e4), ("8k", 8e3)]),
        ("filed 10k yesterday, SEC 8K lists claims", [("10", 10), ("8", 8)]),
        ("read the 10k", [("10", 10)]),
        ("its 10k is out, and the 8K says so", [("10", 10), ("8", 8)]),
        ("debt is in their 10K and in the latest 8k.", [("10", 10), ("8", 8)]),
        ("its 10k workers, in the 8k range, 10k is out of reach", [("10k", 1e4), ("8k", 8e3), ("10k", 1e4)]),
        ("up 5% in 10m", [("5%", 5), ("10", 10)]),
        ("30m to the close, halted 20m ago", [("30", 30), ("20", 20)]),
        ("opens in 25m, flat in the last 90m of trading", [("25", 25), ("90", 90)]),
        ("up 5% in 10m homes, and took in 20m", [("5%", 5), ("10m", 1e7), ("20m", 2e7)]),
        ("sold 5m before the close, $30m after the bell", [("5m", 5e6), ("30m", 3e7)]),
        ("10m left, and needs 20m to close", [("10m", 1e7), ("20m", 2e7)]),
        ("insiders bought 3M", [("3M", 3e6)]),
        ("subscribers now 3M, a record", [("3M", 3e6)]),
        ("Acme Passes 3M Downloads", [("3M", 3e6)]),
        ("a stake of 3M is rumoured", [("3M", 3e6)]),
        ("3M Announces Layoffs. Boeing, 3M and Eaton fall on 3M's news", []),
        ("Acme to be acquired by 3M, with sales up by 3M", [("3M", 3e6)]),
        ("Q4 H1B", [("4", 4), ("1B", 1)]),
        ("in @48.5 and @12k", [("48.5", 48.5), ("12k", 12000)]),
        ("https://t.co/a1B2 www.x9.com/3 bit.ly/4u see:http://a.b/7", []),
        ("@trader99 @9to5mac me@host1.com it&#39;s", []),
        ("http://t.co/a1\n48", [("48", 48)]),
        ("9" * 400 + " then 7", [("7", 7)]),
    ],
)
def test_numerals_and_their_values(text, expected):
    assert [(text[figure.start : figure.end], figure.value) for figure in find_figures(text, [])] == expected


@pytest.mark.parametrize("space", [one for one in map(chr, range(0x80, 0x3001)) if one.isspace()] + ["\t"])
def test_every_space_reads_as_a_plain_one(space):
    text = "$1.2 billion, 2 to 3 million, 5 %, http://t.co/a 15m chart, EPS 52c a share"
    assert find_figures(text.replace(" ", space), []) == find_figures(text, [])


@pytest.mark.parametrize("spaces", ["  ", " \xa0\t"])
def test_several_spaces_read_as_one(spaces):
    def read(text):
        name = Span(at := text.index("7-Eleven"), at + 8, "SVNDY")
        return [(text[one.digits_start : one.digits_end], one.value) for one in find_figures(text, [name])]

    text = " $1.2 billion for 7-Eleven, 2 to 3 million, $5 B, 15m chart, files its 10K, EPS 52c a share"
    assert read(text.replace(" ", spaces)) == read(text)


def test_digits_in_a_companys_name_are_no_numeral():
    assert [figure.value for figure in find_figures("3M cuts 900 jobs", [Span(0, 2, "MMM")])] == [900]


def test_a_minus_that_touches_a_cashtag_belongs_to_a_percentage_but_not_to_a_date():
    figures = find_figures("$AB-2.5% $CD-4/27", [Span(0, 3, "AB"), Span(9, 12, "CD")])
    assert [figure.value for figure in figures] == [-2.5, 4, 27]


@given(
    st.lists(st.sampled_from([*"0139.,-$%kBMc¢() e@&#;/:\n٣²", "100", "EPS ", "stop "]), max_size=40).map(
        "".join
    )
)
def test_figures_are_in_order_apart_and_finite(text):
    figures = find_figures(text, [])
    assert all(left.end <= right.start for left, right in pairwise(figures))
    assert all(f.start <= f.digits_start < f.digits_end <= f.end and math.isfinite(f.value) for f in figures)
