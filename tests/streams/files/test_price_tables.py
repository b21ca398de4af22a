import csv
import io
import re
from datetime import date, datetime, timedelta

import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickertide.errors import InputError
from tickertide.streams.files.numbers import decimal_mark, read_number
from tickertide.streams.files.price_tables import symbol_in_name
from tickertide.streams.files.times import NEW_YORK

HEADER = "Date,Open,High,Low,Close,Volume\n"
BARS = [
    ("ACME", "2025-03-12", "1d", 40.5, 41.005, 40.2, 40.9, 2100000),
    ("ACME", "2025-03-13", "1d", 40.9, 1041.9, 40.75, 41.6, 2400000),
]
LAYOUTS = {
    "yahoo": "Date,Open,High,Low,Close,Adj Close,Volume\n"
    "2025-03-12,40.5,41.005,40.2,40.9,40.61,2100000\n2025-03-13,40.9,1041.9,40.75,41.6,41.6,2400000\n",
    "download": "Price,Close,High,Low,Open,Volume\nTicker,ACME,ACME,ACME,ACME,ACME\nDate,,,,,\n"
    "2025-03-12,40.9,41.005,40.2,40.5,2100000\n2025-03-13,41.6,1041.9,40.75,40.9,2400000\n",
    "by ticker": "Ticker,ACME,ACME,ACME,ACME,ACME\nPrice,Open,High,Low,Close,Volume\nDate,,,,,\n"
    "2025-03-12,40.5,41.005,40.2,40.9,2100000\n2025-03-13,40.9,1041.9,40.75,41.6,2400000\n",
    "history": "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits\n"
    "2025-03-12 00:00:00-04:00,40.5,41.005,40.2,40.9,2100000,0.0,0.0\n"
    "2025-03-13 00:00:00-04:00,40.9,1041.9,40.75,41.6,2400000,0.0,0.0\n",
    "stooq bulk": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\n"
    "ACME.US,D,20250312,000000,40.5,41.005,40.2,40.9,2100000,0\n"
    "ACME.US,D,20250313,000000,40.9,1041.9,40.75,41.6,2400000,0\n",
    "nasdaq": "Date,Close/Last,Volume,Open,High,Low\n"
    "03/13/2025,$41.60,2400000,$40.90,$1041.90,$40.75\n03/12/2025,$40.90,2100000,$40.50,$41.005,$40.20\n",
    "broker": "symbol,timestamp,o,h,l,c,v\n"
    "acme,1741752000000,40.5,41.005,40.2,40.9,2.1M\nacme,1741838400000,40.9,1041.9,40.75,41.6,2.4M\n",
}
SAVINGS = {
    "as it is": lambda text: text,
    "semicolons": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", ", "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": str.upper,
    "empty rows": lambda text: "\n" + text.replace("\n2025", "\n,,,\n\n2025") + ",,\n",
    "title": lambda text: "My prices, saved in March\n\n" + text,
    "grouped digits": lambda text: re.sub(r"(\$?)1041\.9(0?)", r'"\g<1>1,041.9\2"', text),
}


def bars(result):
    assert result.rejects == []
    names = ("symbol", "time", "interval", "open", "high", "low", "close", "volume")
    return [tuple(value.get(name) for name in names) for value in result.values]


def table(*times, row="40.5,41,40.2,40.9,100"):
    return HEADER + "".join(f'"{time}",{row}\n' for time in times)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_however_saved_gives_the_same_bars(read, layout, saving):
    assert bars(read("bars", SAVINGS[saving](LAYOUTS[layout]))) == BARS


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%b %d, %Y", "%d-%b-%y", "%A, %d %B %Y"),
        *("%m/%d/%Y 16:00:00", "%Y-%m-%dT04:00:00Z", "%Y-%m-%dT00:00:00+09:00", "%Y-%m-%d 20:00:00-04:00"),
    ],
)
def test_dates_are_read_in_any_spelling(read, spelling):
    days = [date(2025, 3, 12), date(2025, 3, 13)]
    if spelling.endswith("20:00:00-04:00"):  # UTC's midnight, shown in New York
        written = [(day - timedelta(1)).strftime(spelling) for day in days]
    else:
        written = [day.strftime(spelling) for day in days]
    assert [bar[1:3] for bar in bars(read("bars", table(*written)))] == [(str(day), "1d") for day in days]


def test_a_late_row_settles_the_order_of_day_and_month(read):
    result = read("bars", table(*["03/04/2025"] * 3000, "07/04/2025", "08/04/2025", "14/04/2025"))
    assert result.values[0]["time"] == "2025-04-03"


@pytest.mark.parametrize(
    ("content", "message", "option", "field", "value"),
    [
        (table("03/04/2025", "04/04/2025"), "--date-order", {"date_order": "dmy"}, "time", "2025-04-03"),
        (table("13/03/24", "14/03/24"), "--date-order", {"date_order": "dmy"}, "time", "2024-03-13"),
        (
            table("2025-03-04 09:30", "2025-03-04 09:31"),
            r"ACME.csv:2: .*--timezone",
            {"timezone": NEW_YORK},
            "time",
            "2025-03-04T09:30:00-05:00",
        ),
        (
            "Date;Open;High;Low;Close\n2025-03-04;1.234;1.300;1.200;1.250\n",
            "--decimal",
            {"decimal": "comma"},
            "open",
            1234,
        ),
        (
            table("2025-03-04").replace("Close", "Schluss"),
            "--column close=",
            {"columns": {"close": "Schluss"}},
            "close",
            40.9,
        ),
    ],
)
def test_what_a_file_leaves_open_is_asked_for(read, content, message, option, field, value):
    with pytest.raises(InputError, match=message):
        read("bars", content)
    assert read("bars", content, **option).values[0][field] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(*(f"2025-03-04T15:{minute:02}:00Z" for minute in range(0, 30, 5))), "0:05:00 apart"),
        (table(*(date(2025, 3, 3) + timedelta(weeks=week) for week in range(6))), "a week or more apart"),
        ("<!DOCTYPE html><html><body>Sign in</body></html>", "web page"),
        ("Get your apikey:\n1. Open the page", "web page or a notice"),
        (table("2025-03-04").encode("utf-16"), "UTF-8"),
        (table("2025-03-04").replace("Volume", "close"), "two columns are named close"),
        (table("2025-03-04") + '"2025-03-05,1,1,1,1,1\n2025-03-06,1,1,1,1,1\n', r"csv:3: .*quotation marks"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read("bars", content)


def test_a_bad_row_is_a_reject_with_its_line_and_cause(read):
    rows = {
        "2025-03-05,null,null,null,null,null": "open is missing",
        "2025-03-05,1,2,1,-1,5": "close is -1.0",
        "2025-03-05,1,inf,1,1,5": "high is 'inf'",
        "2025-03-05,1,2,1,5": "5 cells",
        "2025-03-05,1,5,2,5,1,5,1,5,5": "10 cells",
        '2025-03-05,1,2,1,"1,5",5': "close is '1,5'",
        "2025-03-08,1,2,1,1,5": "not a trading day",
        "March,1,2,1,1,5": "'March' is not a date",
    }
    result = read("bars", table("2025-03-04") + "\n".join(rows))
    assert len(result.values) == 1
    for line, (reject, cause) in enumerate(zip(result.rejects, rows.values(), strict=True), 3):
        assert reject.origin.endswith(f"ACME.csv:{line}") and cause in reject.reason


def test_a_wide_table_holds_several_stocks_and_their_gaps(read):
    content = (
        "Price,Close,Close,High,High,Low,Low,Open,Open\nTicker,ACME,BRK-B,ACME,BRK-B,ACME,BRK-B,ACME,BRK-B\n"
        "Datetime,,,,,,,,\n2025-03-04 15:00:00+00:00,41.6,,41.9,,40.75,,40.9,\n"
        "2025-03-04 15:01:00+00:00,41.7,9.01,41.9,9.2,40.75,8.9,40.9,9.0\n"
    )
    result = read("bars", content, "prices.csv")
    closes = [(record.key, bar[2], bar[6]) for record, bar in zip(result.records, bars(result), strict=True)]
    assert closes == [(b"ACME", "1m", 41.6), (b"ACME", "1m", 41.7), (b"BRK.B", "1m", 9.01)]


def test_dividends_that_the_prices_already_hold_are_not_passed_on(read):
    adjusted = "Date,Open,High,Low,Close,Dividends,Stock Splits\n2025-03-04,4,4,4,4,0.25,2.0\n"
    [bar] = read("bars", adjusted).values
    assert (bar["split"], bar.get("dividend")) == (2, None)
    [bar] = read("bars", "date,open,high,low,close,divCash,splitFactor\n2025-03-04,4,4,4,4,0.25,1.0\n").values
    assert (bar.get("split"), bar["dividend"]) == (None, 0.25)


@pytest.mark.parametrize(
    ("name", "symbol"),
    {
        **{"ACME.csv.gz": "ACME", "acme_us_d.csv": "acme", "googl.us.txt": "googl", "D.csv": "D"},
        **{"ALL.csv": "ALL", "BRK-B 1m (2).csv": "BRK.B", "ACME Historical Data.csv": "ACME"},
        **{"ACME/2025-03-04.csv": "ACME", "symbol=ACME/part-0.parquet": "ACME"},
        **dict.fromkeys(
            ("data.csv", "HistoricalData.csv", "apple.csv", "Ford.csv", "ACME_GLBX.csv", "all.csv")
        ),
    }.items(),
)
def test_a_file_name_gives_a_symbol_only_when_it_plainly_is_one(name, symbol):
    assert symbol_in_name(name) == symbol


def test_the_symbol_option_leaves_named_files_alone(tmp_path, load):
    for name in ("HistoricalData.csv", "GLBX.csv"):
        (tmp_path / name).write_text(table("2025-03-04"))
    with pytest.raises(InputError, match=r"HistoricalData.csv .*--bars-symbol"):
        load(bars=[tmp_path])
    assert [record.key for record in load(bars=[tmp_path], symbol="ACME").records] == [b"ACME", b"GLBX"]


@pytest.mark.parametrize("two_levels", [False, True])
def test_parquet_gives_the_same_bars(read, two_levels):
    frame = polars.read_csv(io.StringIO(LAYOUTS["yahoo"]), try_parse_dates=True)
    if two_levels:
        frame = frame.rename({name: str((name, "ACME")) for name in frame.columns[1:]})
        frame = frame.select(*frame.columns[1:], polars.col("Date").cast(polars.Datetime("ns")))
    frame.write_parquet(saved := io.BytesIO())
    assert bars(read("bars", saved.getvalue(), "prices.parquet" if two_levels else "ACME.parquet")) == BARS
    with pytest.raises(InputError, match="damaged Parquet"):
        read("bars", saved.getvalue()[:-20], "ACME.parquet")


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_numbers_survive_either_mark_and_grouping(cents, comma, grouped):
    cells = [format(cent / 100, ",.2f" if grouped else ".2f") for cent in cents]
    cells = [cell.translate(str.maketrans(",.", ".,")) if comma else cell for cell in cells]
    mark = decimal_mark(cells, None, ";")
    assert [read_number("close", cell, mark) for cell in cells] == [cent / 100 for cent in cents]


def test_every_real_export_loads_with_the_closes_that_it_holds(real_data, load):
    files = sorted((real_data / "price_exports").glob("*/*.csv"))
    assert files
    for path in files:
        header, *rows = csv.reader(path.read_text().splitlines())
        column = next(at for at, name in enumerate(header) if name.startswith("Close"))
        expected = {}
        for row in (row for row in rows if row[0][0].isdigit()):
            time = (
                datetime.strptime(f"{row[0]}Z", "%m/%d/%Y%z")
                if "/" in row[0]
                else datetime.fromisoformat(row[0])
            )
            minutes = "1m" in path.parent.name
            stamp = time.replace(tzinfo=time.tzinfo or NEW_YORK) if minutes else time.date()
            expected[stamp.isoformat()] = float(row[column].lstrip("$"))
        result = load(bars=[path], timezone=NEW_YORK, symbol="AAPL" if "nasdaq" in path.parts else None)
        assert {bar[1]: bar[6] for bar in bars(result)} == expected
        assert {bar[0] for bar in bars(result)} <= {"AAPL", path.stem.partition("_")[0]}
