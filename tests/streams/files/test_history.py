import bz2
import gzip
import json
import lzma
import os
import threading
import zipfile
from datetime import date

import pytest
from xopen import xopen

from tickertide.errors import InputError
from tickertide.operators.trading_days import to_day
from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs


def post(post_id, time="2025-03-04T15:00:00Z", text="$ACME"):
    return json.dumps({"id": post_id, "time": time, "text": text}).encode() + b"\n"


def bar(close):
    prices = {"open": 1, "high": 99, "low": 1, "close": close}
    return json.dumps({"symbol": "acme", "time": "2025-03-04", **prices}).encode() + b"\n"


def test_records_come_by_day_and_time_whatever_the_order_of_the_paths(tmp_path, load):
    first, second, bars = tmp_path / "a", tmp_path / "b", tmp_path / "bars"
    first.write_bytes(post("after the close", "2025-03-04T21:00:01Z") + post("2", text="b") + post("1"))
    second.write_bytes(post("2", text="a") + post("1") + b'{"mark":"2025-03-04"}\n{"delete":{}}\n')
    bars.write_bytes(bar(9) + b'{"mark":"2025-03-04"}\n' + bar(3))
    result = load(tweets=[first, second], bars=[bars])
    assert result.records == load(tweets=[second, first, tmp_path / "." / "a"], bars=[bars]).records
    assert [record.key for record in result.records] == [
        b"1",
        b"1",
        b"2",
        b"2",
        b"ACME",
        b"ACME",
        b"after the close",
    ]
    assert [value.get("text", value.get("close")) for value in result.values[2:6]] == ["a", "b", 9, 3]
    assert result.rejects == []
    with open_history(Inputs([first], bars=[bars]), lambda *_: None) as history:
        day = to_day(date(2025, 3, 4))
        assert (history.total, history.first_post_day, history.last_day) == (5, day, day + 1)
        assert [len(chunk) for chunk in history.chunks(2)] == [2, 2, 1]
        assert list(history.chunks(9)) == list(history.chunks(9))


def test_several_processes_read_the_same_records_and_rejects(tmp_path, monkeypatch):
    for name, count in {"long": 300, "none": 0, "short": 2}.items():
        lines = (post(f"{name}{n}") if n % 7 != 1 else b'{"id":"x"}\n' for n in range(count))
        (tmp_path / f"{name}.jsonl").write_bytes(b"".join(lines))
    (tmp_path / "table.csv").write_text("id,time,text\n" + "t,2025-03-04T15:00:00Z,$A\nu,never,$A\n" * 40)

    def read(processes):
        with open_history(Inputs([tmp_path]), lambda *_: None, processes) as history:
            return next(history.chunks(1000)), list(history.rejects())

    records, rejects = read(1)
    assert (len(records), len(rejects)) == (257 + 1 + 40, 43 + 1 + 40)
    monkeypatch.setattr("tickertide.streams.files.checking._PARCEL_BYTES", 2000)
    assert read(2) == (records, rejects)


def test_a_tree_is_read_with_its_archives_and_without_its_notes(tmp_path, load):
    (tmp_path / "ACME").mkdir()
    (tmp_path / "ACME" / "2025-03-04").write_bytes(post("plain"))
    (tmp_path / "ACME" / "loop").symlink_to(tmp_path)
    for name, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"posts.{name}").write_bytes(module.compress(post(name)))
    with xopen(tmp_path / "posts.zst", "wb", threads=0) as file:
        file.write(post("zst"))
    with zipfile.ZipFile(tmp_path / "posts.zip", "w") as archive:
        archive.writestr("in/posts.csv", "id,time,text\nzip,2025-03-04T15:00Z,$ACME\n")
        archive.writestr("__MACOSX/in/._posts.csv", b"\0\5")
    for note in ("README.md", "LICENSE", ".DS_Store"):
        (tmp_path / note).write_text("Not data.")
    result = load(tweets=[tmp_path])
    assert [record.key for record in result.records] == [b"bz2", b"gz", b"plain", b"xz", b"zip", b"zst"]
    assert result.records[4].origin == f"{tmp_path}/posts.zip/in/posts.csv:2"


def test_a_pipe_is_read(tmp_path, load):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[b"id,time,text\n1,2025-03-04T15:00Z,hi\n"]).start()
    assert [record.key for record in load(tweets=[pipe]).records] == [b"1"]


def test_bad_lines_become_rejects_and_the_rest_is_read(read):
    lines = {
        b"{not json\n": "bad JSON",
        b'{"id":"1","text":"x"}\n': "time is missing",
        b'{"time":"2025-03-04T15:00:00Z","text":"x"}\n': "id is missing",
        post("1", text=None): "text is missing",
        post("1", text="x" * 2_000_000): "the limit is",
        post("1", text="x" * 20_000_000): "larger than the limit",
        post("1").replace(b"ACME", b"\xff"): "UTF-8",
        post("1", time="2999-01-01T00:00:00Z"): "future",
        post("1", time="2025-03-04T15:00:00"): "--timezone",
        b'{"x":' + b"[" * 100_000 + b"\n": "nested",
        b"[1]\n": "not a JSON object",
    }
    result = read("tweets", b"".join(lines) + post("good"), "posts.jsonl")
    assert [record.key for record in result.records] == [b"good"]
    for line, (reject, cause) in enumerate(zip(result.rejects, lines.values(), strict=True), 1):
        assert reject.origin.endswith(f"posts.jsonl:{line}") and cause in reject.reason


def test_a_row_that_is_not_utf8_is_a_reject(read):
    result = read("tweets", b"time,text\n2025-03-04T15:00Z,caf\xe9\n2025-03-04T15:00Z,tea\n")
    assert [value["text"] for value in result.values] == ["tea"]
    assert [reject.reason for reject in result.rejects] == ["record is not UTF-8"]


def test_a_nan_price_is_a_reject(read):
    assert "close is NaN" in read("bars", bar(float("nan")) + bar(2)).rejects[0].reason


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("posts.gz", gzip.compress(post("1") * 50)[:-12], "cannot be read"),
        ("posts.zst", b"\x28\xb5\x2f\xfd" + b"junk" * 9, "cannot be read"),
        ("posts.zip", b"junk", "cannot be read"),
        ("posts.xlsx", b"PK", "save its sheet as CSV"),
        ("posts.json", b'[{"id": 1}, {', "bad JSON in item 2"),
        ("posts.txt", b"Some notes", "not JSON, Parquet or UTF-8 CSV"),
        ("posts.jsonl", b"", "the files are empty"),
        ("posts.jsonl", bar(2) * 30, "none of the file's 30 records is usable as --tweets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_stops_the_run_with_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read("tweets", content, name)


def test_missing_input_stops_the_run(tmp_path, load):
    for paths, message in (
        ([], "give --tweets"),
        ([tmp_path], "no file"),
        ([tmp_path / "x"], "No such file"),
    ):
        with pytest.raises(InputError, match=message):
            load(tweets=paths)


def test_acl18_is_read_whole(real_data):
    acl = real_data / "acl18"
    inputs = Inputs([acl / "tweets.jsonl.gz"], [acl / "news.jsonl.gz"], [acl / "prices"])
    with open_history(inputs, lambda *_: None) as history:
        price_rows = sum(len(path.read_text().splitlines()) - 1 for path in (acl / "prices").iterdir())
        assert (history.total, history.rejected) == (119_844 + 66_432 + price_rows - 3, 3)
