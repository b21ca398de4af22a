import pytest

from tickertide.errors import InputError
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
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, message):
    (tmp_path / "names").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_names(tmp_path / "names")


def test_acl18s_list_of_stocks(real_data):
    names = read_names(real_data / "acl18/stocks.tsv")
    assert len(names) == 88
    assert "BRK.A" in names
