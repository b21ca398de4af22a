"""Items, lines, rows and cells that are too large or too deep to be records."""

import gzip
import io
import json
import tracemalloc

import polars
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tickertide.errors import InputError
from tickertide.limits import FILE_ITEM_BYTES
from tickertide.streams.files.whole_json import read_items

TIME = "2025-03-04T15:00:02Z"
LONG = "x" * (FILE_ITEM_BYTES + 1)


def post(id, more=""):
    return f'{{\n "id": "{id}", "time": "{TIME}", "text": "$ACME"{more}\n}}'


def outcome(result):
    return [one["id"] for one in result.values], [one.origin.rpartition(":")[2] for one in result.rejects]


@pytest.mark.parametrize("joined", ["[{},{},{}]", "{}\n{}\n{}"], ids=["array", "objects"])
@pytest.mark.parametrize(
    ("more", "reason"),
    [
        (lambda: f', "a": "{LONG * 3}"', "larger than the limit"),
        (lambda: ', "a": ' + "[" * 20_000_000 + "]" * 20_000_000, "larger than the limit"),
        (lambda: ', "a": ' + "[" * 500_000 + "]" * 500_000, "nested deeper"),
        (lambda: ', "symbols": [' + '"ab",' * 2_000_000 + '"a"]', "larger than the limit"),
        (lambda: ', "author": "\\ud83d"', "half of a character"),
    ],
    ids=["long", "long and deep", "deep", "wide", "cut emoji"],
)
def test_a_bad_item_of_whole_json_is_rejected_in_little_memory(read, joined, more, reason):
    content = gzip.compress(joined.format(post("a"), post("b", more()), post("c")).encode(), 1)
    read("tweets", f"[{post('compiles')}]")
    tracemalloc.start()
    try:
        result = read("tweets", content, "posts.json.gz")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcome(result) == (["a", "c"], ["2"]) and reason in result.rejects[0].reason
    assert peak < 5 * FILE_ITEM_BYTES


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (', {"a": ' + "[" * 20_000_000, "larger than the limit"),
        (", {", "no end"),
        (", {a}]", "expected"),
        ("] 5 []", "between"),
    ],
    ids=["endless", "cut", "malformed", "stray"],
)
def test_damaged_whole_json_stops_the_run_and_names_the_item(read, rest, cause):
    with pytest.raises(InputError, match=f"bad JSON in item 2 .*{cause}"):
        read("tweets", f"[{post('a')}{rest}")


_TEXTS = st.text('"\\[]{}, a\n\xe9', max_size=6)
_VALUES = st.recursive(
    _TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_TEXTS, inner), max_leaves=6
)


@seed(15)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(st.dictionaries(_TEXTS, _VALUES, max_size=3), max_size=4), st.booleans(), st.integers(1, 30))
def test_items_are_those_of_a_json_parser_wherever_the_blocks_end(items, in_array, size):
    text = "\n".join(json.dumps(one, indent=1) for one in ([items] if in_array else items)).encode()
    blocks = [text[at : at + size] for at in range(0, len(text), size)]
    assert [json.loads(raw) for _, raw, _ in read_items("file", blocks, in_array)] == items


def test_a_page_of_countless_scraps_is_one_reject(read):
    result = read("tweets", post("a").replace("\n", "") + '\n{"data": [' + "1," * 200_000 + "1]}")
    assert outcome(result) == (["a"], ["2"])


def test_no_part_of_an_endless_row_is_a_record_and_later_lines_keep_their_numbers(read):
    rows = ["id,time,text", f"a,{TIME},$ACME", f"{LONG}b,{TIME},$ACME", f"c,{TIME},$ACME", "d,never,$ACME"]
    result = read("tweets", "\n".join(rows))
    assert outcome(result) == (["a", "c"], ["3", "5"]) and "larger than the limit" in result.rejects[0].reason


def test_a_row_of_endless_quoted_lines_stops_the_run(read):
    with pytest.raises(InputError, match=":2: record is larger than the limit"):
        read("tweets", "id,time,text\n" + f'"{"x" * 100_000}\n",' * 200)


def test_an_oversized_parquet_row_is_rejected_and_every_slice_is_read(read):
    ids = [f"{number:03}" for number in range(300)]
    frame = polars.DataFrame({"id": ids, "time": TIME, "text": [LONG] + ["$ACME"] * 299})
    frame.write_parquet(file := io.BytesIO())
    result = read("tweets", gzip.compress(file.getvalue()), "posts.parquet.gz")
    assert outcome(result) == (ids[1:], ["1"]) and "larger than the limit" in result.rejects[0].reason
