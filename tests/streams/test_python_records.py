from types import MappingProxyType

import numpy as np
import pytest

import tickertide


def post(id, **more):
    return {"id": id, "time": "2025-03-04T15:00:02Z", "text": "$ACME to 48", **more}


def nested(depth, width=1):
    value = []
    for _ in range(depth):
        value = [value] * width
    return value


def cyclic():
    record = post("cyclic")
    record["self"] = record["again"] = record
    return record


class Broken:
    def isoformat(self):
        raise ValueError("no such time")

    def __repr__(self):
        raise TypeError


@pytest.fixture(scope="module")
def engine():
    return tickertide.Engine(device="cpu")


UNUSABLE = {
    "cut emoji": (post("a", text="$ACME \ud83d"), "\\ud83d, half of a character"),
    "its other half": (post("a", author="\ude80"), "\\ude80, half of a character"),
    "in a line": ('{"text": "\ud83d"}', "half of a character"),
    "escaped": ('{"id": 1, "time": "2025-03-04T15:00:02Z", "text": "\\ude80"}', "half of a character"),
    "deep": (post("a", more=nested(100_000)), "nested deeper"),
    "cyclic": (cyclic(), "nested deeper"),
    "shared lists": (post("a", more=nested(30, width=4)), "larger than the limit"),
    "object": (post("a", more=object()), "JSON cannot"),
    "complex": (1j, "holds a complex"),
    "tuple key": ({**post("a"), (1, 2): 3}, "holds a tuple"),
    "endless id": (post(10**5000), "cannot be written as JSON"),
    "raises": (post("a", time=Broken()), "no such time"),
    "none": (None, "not a JSON object"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_record_is_a_counted_reject_and_the_others_go_through(engine, name):
    record, reason = UNUSABLE[name]
    before = engine.counts["tweets"]
    output = engine.feed(tweets=[post(f"{name} 1"), record, post(f"{name} 2")])
    assert [one.id for one in output.annotations] == [f"{name} 1", f"{name} 2"]
    (reject,) = output.rejects
    assert reason in reject.reason and reject.origin == f"tweets@{sum(before.values()) + 1}"
    assert engine.counts["tweets"] == before | {
        "applied": before["applied"] + 2,
        "rejected": before["rejected"] + 1,
    }


def test_mappings_byte_arrays_numpy_and_nesting_up_to_the_limit_are_taken(engine):
    line = bytearray(b'{"id": "line", "time": "2025-03-04T15:00:02Z", "text": "$ACME"}')
    records = [MappingProxyType(post("mapping")), line, post(np.int64(7)), post("nested", more=nested(30))]
    assert [one.id for one in engine.feed(tweets=records).annotations] == ["mapping", "line", "7", "nested"]
