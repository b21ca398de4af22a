"""Tells by its symbol whether something trades as a stock on New York's calendar, which is all SLOT knows."""

import re
from functools import lru_cache

from tickertide import limits

_VENUE = r"(?:US|NYSE|NASDAQ|AMEX|ARCA|NYSEARCA|NYSEAMERICAN|BATS|CBOE|OTC|OTCMKTS|XNYS|XNAS)"
# After a dot, F is a future or Frankfurt, L London, S Zurich, T Tokyo, V the TSX Venture and X a coin.
_CLASS = r"[^FLSTVX\d]"
_KIND = r"UN|WS|WT[A-Z]?|RT|RI|RW|WI|CL|P(?:R\.?)?[A-Z]"  # units, warrants, rights and preferreds
_VENDORS = r"OQ|OB|US"  # their marks for American exchanges
_US = re.compile(rf"(?:{_VENUE}:)?[A-Z][A-Z0-9]*(?:\.(?:{_CLASS}|{_KIND}|{_VENDORS}))*(?::{_VENUE})?|MKC\.V")
_PAIR = re.compile(r"[A-Z]{3,}(?:USD[TC]?|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CN[HY]|BTC|ETH)")
# X.PA is a stock in Paris, unless X is one of these, which have preferred shares in the SEC's list of tickers.
_ISSUERS = """
    ABR ACP ACR ADC AGM AHL AHRT AHT ALB ALL ALTG AMH ANG ARES ARR ASB ATH AUB AXS BA BAC BANC BC BCV BEP
    BFH BFS BHR BIP BML BNY BOH BW C CDR CFG CFR CFTR CHMI CIM CLDT CMRE CMS CNO CODI COF CTA CTO DBRG DCOM
    DLNG DLR DSX DUK DX ECC ECF EFC EP EPR EQH ET ETI F FBRT FHN FITB FLG FOUR FRT GAB GAM GDV GGN GGT GL
    GLOP GLU GNL GNT GPMT GPUS GRBK GS GSL GUT HFRO HIG HL HPE HPP ICR IIPR INN IVR JPM JXN KEY KIM KKR KREF
    LFT LNC LOB LXP MAA MDV MER MET MFA MITT MS MTB NCV NCZ NEE NGL NLY NREF NXDT OAK OPP ORCL PBI PCG PEB
    PHXE PINE PMT PNFP PRIF PSA PSEC PW QXO RC REXR RF RITM RIV RLJ RNR RPT RWT SACH SB SCE SCHW SEAL SF SHO
    SLG SNUS SPE SPG SRG STT SYF T TDS TEN TFC TFIN TRTN TRTX TWO TY UMH USB VNO VOYA WAL WBS WFC WHR WRB
    XRN
"""
_SERIES_A = frozenset(f"{issuer}.PA" for issuer in _ISSUERS.split())


@lru_cache(limits.SYMBOLS_A_DAY + limits.PRICED_SYMBOLS)
def is_us_stock(symbol: str) -> bool:
    """`symbol` is canonical. Funds count as stocks; indexes, coins, currencies and futures do not.

    >>> [is_us_stock(symbol) for symbol in ("BRK.B", "BAC.PL", "VOD.L", "BTC.USD", "^FTSE")]
    [True, True, False, False, False]
    """
    if symbol.endswith(".PA"):
        return symbol in _SERIES_A
    return bool(_US.fullmatch(symbol)) and not _PAIR.fullmatch(symbol)
