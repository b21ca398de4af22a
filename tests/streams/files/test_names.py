import pytest

from tickertide.errors import InputError
from tickertide.operators.annotate.mentions import MentionFinder
from tickertide.streams.files.names import read_names

EXPECTED = {"ACME": ["Acme Widget", "Acme"], "BRK.A": ["Berkshire"]}


@pytest.mark.parametrize(
    "text",
    [
        "ACME,Acme Widget,Acme\nbrk-a,Berkshire\n",
        "symbol,name\nACME,Acme Widget,Acme\nBRK.A,Berkshire",
        "\ufeffTicker;Company Name;Alias 1\r\nACME;Acme Widget;Acme\r\n;;\r\nBRK.A;Berkshire;\r\n",
        "My list\n\nSector\tSymbol\tCompany\nTools\t$ACME\tAcme  Widget \n"
        "Tools\t$ACME\tAcme\nAll\t$BRK-A\tBerkshire",
        'Name,Symbol,Sector\n"Acme Widget",ACME,Tools\nAcme,ACME,Tools\nBerkshire,BRK/A,All\n',
        "# mine\nACME, Acme Widget, Inc., Acme\nBRK.A, Berkshire\n",
    ],
)
def test_usual_forms_give_the_same_names(tmp_path, text):
    (tmp_path / "names").write_bytes(text.encode())
    assert read_names(tmp_path / "names") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ACME,Acme\nGLBX\n", "names:2: the row has no name"),
        (b"Acme Widget,ACME\n", "names:1: 'Acme Widget' is not a symbol"),
        (b"ACME,Acme\nNESN,Nestl\xe9\n", "names:2: this is not UTF-8"),
        (b'ACME,"Acme\n', "quotation marks"),
        (b"symbol,name\n", "names no company"),
        (b'{"ACME": "Acme"}', "the SEC's company_tickers.json"),
        (b'{"fields": ["name"], "data": [["Acme"]]}', "has no 'ticker'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, message):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_names(tmp_path / "names")


@pytest.mark.parametrize(
    "text",
    [
        "Symbol|Security Name|Market Category|Test Issue\nACME|Acme Widget Inc. - Common Stock|Q|N\n"
        "ACMEW|Acme Widget Inc. - Warrant|Q|N\nGLBX|Globex Dynamics Corporation - Class A Common Stock|Q|N\n"
        "ZZT|Acme Widget|Q|Y\nFile Creation Time: 0304202518:01|||\n",
        "ACT Symbol|Security Name|Exchange|CQS Symbol|Test Issue|NASDAQ Symbol\n"
        "ACB|Acme Widget Inc. 6.5% Senior Notes due 2030|N|ACB|N|ACB\n"
        "ACME|Acme Widget Inc. Common Stock|N|ACME|N|ACME\n"
        "ACME$A|Acme Widget Inc. Depositary Shares|N|ACMEpA|N|ACME-A\n"
        "GLBX|Globex Dynamics plc American Depositary Shares, each the right to 2 shares|N|GLBX|N|GLBX\n"
        "File Creation Time: 0304202518:01|||||\n",
        "Symbol,Security,GICS Sector\nACME,Acme Widget Company (The),Tools\nGLBX,Globex Dynamics Inc. (Class A),Oil\n",
        "Symbol,Name,Last Sale\nACME,Acme Widget Inc. Common Stock,$4\nACME^A,Acme Widget Inc.,$2\n"
        "GLBX,Globex Dynamics Corporation Class A Common Stock,$2\n",
        '{"fields":["cik","name","ticker","exchange"],"data":[[1,"ACME WIDGET CORP /DE/","ACME","NYSE"],'
        '[2,"Globex Dynamics Ltd./ADR","GLBX",null],[1,"ACME WIDGET CORP /DE/","ACME-PA","NYSE"]]}',
        '{"0":{"cik_str":1,"ticker":"ACME","title":"ACME WIDGET INC"},'
        '"1":{"cik_str":2,"ticker":"GLBX","title":"GLOBEX DYNAMICS CO"}}',
    ],
    ids=["nasdaqlisted", "otherlisted", "s&p 500", "screener", "sec exchange", "sec"],
)
def test_published_lists_are_read_as_they_are(tmp_path, text):
    (tmp_path / "names").write_text(text)
    finder = MentionFinder(read_names(tmp_path / "names"), company_list=False)
    assert [span.symbol for span in finder.in_news("Acme Widget buys Globex Dynamics", ())] == [
        "ACME",
        "GLBX",
    ]


@pytest.mark.parametrize("name", ["company_tickers_exchange.json", "nasdaq-listed.csv", "other-listed.csv"])
def test_a_whole_markets_list_spoils_nothing(real_data, name):
    finder = MentionFinder(read_names(real_data / f"tickers/{name}.xz"))
    text = "Morgan Stanley upgrades AMD, Vertex and Alphabet; Can Oil Lift EPS? Price Target Raised"
    assert [span.symbol for span in finder.in_news(text, ())] == ["MS", "AMD", "VRTX", "GOOGL"]


def test_acl18s_list_of_stocks(real_data):
    names = read_names(real_data / "acl18/stocks.tsv")
    assert len(names) == 88
    assert "BRK.A" in names
