import json
import lzma

import pytest

from tests.markets import Run, bar, price_history, tweet
from tickertide.operators.market.direction.us_stocks import is_us_stock
from tickertide.records import canonical_symbol

FOREIGN = """
    BTC-USD BTC.X ETH/USDT BTCUSD SOLUSDT COINBASE:BTCUSD EURUSD=X EUR/USD USDJPY ES=F ES_F ^GSPC ^FTSE VOD.L
    BT-A.L LON:VOD VOD:LN TSX:SHOP SHOP.TO REI-UN.TO NOU.V SAP.DE BMW.F MC.PA AIR.PA 7203.T 0700.HK 600519
    M&M.NS BHP.AX NESN.SW
"""
AMERICAN = """
    A AAPL GOOGL SPY BTC USD EURN BRK.B BF-A MKC.V CIG.C X.U X.WS NE.WS.A KCAC-UN OXY-WT CELG-RI BAC-PL BAC.PR.L
    BAC.PRL GS-PA TY-P NYSE:BRK.B NASDAQ:AAPL AAPL.US AAPL.O
"""


@pytest.mark.parametrize(("symbols", "expected"), [(FOREIGN, False), (AMERICAN, True)], ids=["not", "us"])
def test_a_symbol_tells_whether_it_is_a_us_stock(symbols, expected):
    assert [one for one in symbols.split() if is_us_stock(canonical_symbol(one)) != expected] == []


def test_every_symbol_on_the_secs_list_is_a_us_stock(real_data):
    with lzma.open(real_data / "tickers/company_tickers_exchange.json.xz") as file:
        symbols = [row[2] for row in json.load(file)["data"] if row[3]]
    assert len(symbols) > 5000
    assert [one for one in symbols if not is_us_stock(canonical_symbol(one))] == []


@pytest.mark.parametrize("symbol", ["BTC.USD", "VOD.L", "EURUSD=X", "LON:VOD"])
def test_what_is_no_us_stock_says_so_has_no_p_up_and_stays_out_of_the_trends(models, symbol):
    def signals(*more):
        run = Run(models).feed([*price_history(["AAPL", "XOM"]), *(price_history(more) if more else ())])
        run.close("2025-03-03")
        run.feed([tweet("$AAPL and $BTC.X"), *(bar(one, "2025-03-04", 97) for one in ("AAPL", "XOM"))])
        return run.feed([bar(one, "2025-03-04", 104) for one in more]).live(), run.close()

    for alone, beside in zip(signals(), signals(symbol), strict=True):
        its = beside[symbol]
        assert (its.status, its.p_up, its.score, its.attention) == ("not_us_stock", None, None, None)
        assert (its.price, beside["BTC.X"].status) == (104, "not_us_stock")
        for one in ("AAPL", "XOM"):
            assert beside[one].peers == alone[one].peers
            assert (beside[one].score, beside[one].attention) == pytest.approx(
                (alone[one].score, alone[one].attention), abs=2e-6
            )
