import io
import json
import subprocess
import sys
from datetime import UTC, datetime, time

import polars
import pytest

from tickertide.errors import InputError, RecordError
from tickertide.streams.files.inputs import Ambiguous, Inputs
from tickertide.streams.files.posts import post_record
from tickertide.streams.files.times import NEW_YORK, Times

TEXT = " $ACME R&amp;D went well, 🚀\n$GLBX may follow"
OURS = {"id": "1900000000000000101", "time": "2025-03-04T15:00:02Z", "text": TEXT, "author": "77"}
V1 = {
    "created_at": "Tue Mar 04 15:00:02 +0000 2025",
    "id": 1900000000000000000,
    "id_str": OURS["id"],
    "user": {"id_str": "77", "screen_name": "trader"},
}
V2 = {"id": OURS["id"], "created_at": "2025-03-04T15:00:02.000Z", "author_id": "77", "text": "$ACME R…"}
TWIT = {
    "id": int(OURS["id"]),
    "body": TEXT,
    "created_at": OURS["time"],
    "user": {"id": "77"},
    "symbols": [{"id": 9, "symbol": "ACME"}],
}
FORMATS = {
    "ours": OURS,
    "v1.1": {**V1, "text": TEXT, "retweeted_status": {"id_str": "5", "text": "the original"}},
    "v1.1 long": {**V1, "text": "$ACME R…", "extended_tweet": {"full_text": TEXT}},
    "v1.1 rest": {**V1, "full_text": TEXT},
    "v2 stream": {"data": {**V2, "note_tweet": {"text": TEXT}}, "matching_rules": []},
    "v2 page": {"data": [{**V2, "note_post": {"text": TEXT}}], "meta": {}},
    "v2 edit": {**V2, "id": "1900000000000000999", "edit_history_tweet_ids": [OURS["id"], "9"], "text": TEXT},
    "stocktwits": TWIT,
    "stocktwits page": {"symbol": {"symbol": "ACME"}, "messages": [TWIT]},
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_post_in_lines_arrays_and_indented(read, name):
    post = FORMATS[name]
    assert json.loads(post_record(json.dumps(post).encode(), "tweets")) == OURS
    for content in (f"\ufeff{json.dumps(post)}\r\n\r\n", json.dumps([post]), json.dumps(post, indent=2)):
        result = read("tweets", content, "posts")
        assert (result.values, result.rejects) == ([OURS], [])


def test_a_line_that_is_not_one_post_is_a_mark_or_an_error():
    assert post_record(b'{"mark":"2025-03-04"}', "tweets") == b'{"mark":"2025-03-04"}'
    with pytest.raises(RecordError, match="holds 2 posts"):
        post_record(json.dumps({"data": [V2, V2]}).encode(), "tweets")


def test_csv_and_parquet_give_the_same_post(read):
    content = (
        f'Exported posts\nTweet ID;Date;Time;User ID;Text\n{OURS["id"]};2025-03-04;10:00:02 EST;77;"{TEXT}"\n'
    )
    assert read("tweets", content).values == [{**OURS, "time": "2025-03-04T10:00:02-05:00"}]
    columns = {"id": [int(OURS["id"])], "created_at": [datetime.fromisoformat(OURS["time"])], "text": [TEXT]}
    polars.DataFrame({**columns, "user": [{"id": 77}]}).write_parquet(saved := io.BytesIO())
    assert read("tweets", saved.getvalue(), "posts.parquet").values == [OURS]


def test_news_comes_from_tables_and_from_alpacas_json(read):
    news = {
        "id": "7",
        "time": OURS["time"],
        "headline": "Acme lifts",
        "summary": "Up.",
        "symbols": ["ACME", "B"],
    }
    table = f"id,published_at,title,description,tickers\n7,{OURS['time']},Acme lifts,Up.,\"['ACME', 'B']\"\n"
    alpaca = {**news, "id": 7, "time": None, "created_at": OURS["time"], "author": "Desk", "images": []}
    assert read("news", table).values == read("news", json.dumps(alpaca)).values == [news]


def test_ids_that_a_spreadsheet_rounded_do_not_merge_posts(read):
    content = "id,time,text\n1.9E+18,2025-03-04T15:00Z,$ACME up\n1.9E+18,2025-03-04T15:00Z,$ACME down\n"
    assert len({record.key for record in read("tweets", content).records}) == 2


def test_posts_with_only_a_date_need_a_time_of_day(read):
    content = (
        '{"date":"2025-03-04","folder":"A","text":"$a $b"}\n{"date":"2025-03-04","folder":"B","text":"$a $b"}'
    )
    with pytest.raises(InputError, match="--time-of-day"):
        read("tweets", content)
    first, second = read("tweets", content, time_of_day=time(23, 59)).values
    assert first == second and first["time"] == "2025-03-04T23:59:00-05:00"


@pytest.mark.parametrize(
    "content", ["time,text\n2025-03-04 10:00,hi", '{"id":1,"time":"2025-03-04 10:00","text":""}']
)
def test_times_without_a_zone_need_the_option(read, content):
    with pytest.raises(InputError, match="--timezone"):
        read("tweets", content)
    assert read("tweets", content, timezone=NEW_YORK).values[0]["time"] == "2025-03-04T10:00:00-05:00"


@pytest.mark.parametrize(
    "written",
    [
        *("1741100400", "1741100400000", "1741100400000000000", "1741100400.0", "20250304T150000Z"),
        *("Tue, 04 Mar 2025 10:00:00 -0500", "March 4, 2025 10:00 AM ET", "2025/3/4 15.00 GMT"),
        *("20250304 10:00:00 US/Eastern", "Tue Mar 04 2025 10:00:00 GMT-0500 (Eastern Standard Time)"),
    ],
)
def test_spellings_of_one_instant(written):
    assert Times(Inputs()).instant(written) == datetime(2025, 3, 4, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("written", "error"),
    [("2025-03-04 10:00 CST", Ambiguous), ("Mar 4 10:00 UTC", RecordError), ("12345", RecordError)],
)
def test_a_time_is_never_completed_by_a_guess(written, error):
    with pytest.raises(error):
        Times(Inputs()).instant(written)


def test_converting_a_post_loads_no_heavy_library():
    code = (
        "import sys; from tickertide.streams.files.posts import post_record; "
        f"post_record({json.dumps(FORMATS['v1.1']).encode()!r}, 'tweets'); "
        "print(*{'polars', 'pandas', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
