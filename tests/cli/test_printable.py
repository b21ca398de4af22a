import json
import sys

import msgspec

from tests.workers import tickertide
from tickertide.cli.printable import printable_json

HIDDEN = "\x1b\x7f\x85\x9b\u202e\u2066\u2028\u200b\U000e0041"


def test_json_of_any_character_becomes_printable_and_keeps_its_value():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    values = ["".join(characters[:0x20000] + characters[0x20000::97]), *(f"\\{one}" for one in HIDDEN)]
    for value in values:
        shown = printable_json(msgspec.json.encode(value)).decode()
        assert shown.isprintable() and json.loads(shown) == value


def test_json_that_is_printable_stays_as_it_is():
    lines = '{"text":"café 上涨 🚀"}\n{}\n'.encode()
    assert printable_json(lines) == lines


def test_tag_prints_no_control_on_either_stream():
    post = {"id": f"a{HIDDEN}", "time": "2025-03-04T15:00:02Z", "text": "$ACME to 48"}
    done = tickertide("tag", input=f"{json.dumps(post)}\noops{HIDDEN}\n")
    assert done.stdout.removesuffix("\n").isprintable() and done.stderr.removesuffix("\n").isprintable()
    assert json.loads(done.stdout)["id"] == post["id"]
    assert f"oops{HIDDEN}" in json.loads(done.stderr).values()
