"""Compares outputs to within the promised 1e-4."""

import json

import msgspec

TOLERANCE = 1e-4


def plain(records):
    return json.loads(msgspec.json.encode(records))


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def agree(one, other):
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other) <= TOLERANCE
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agree(one[key], other[key]) for key in one)
    return one == other


def by_id(records):
    """One record an id, after checking that repeats agree."""
    distinct = {}
    for record in records:
        assert agree(distinct.setdefault(record["id"], record), record), (distinct[record["id"]], record)
    return distinct


def assert_same_closes(records, expected):
    got, wanted = (by_id(one for one in side if one["kind"] == "close") for side in (records, expected))
    assert wanted
    assert got.keys() == wanted.keys()
    different = [(got[key], wanted[key]) for key in wanted if not agree(got[key], wanted[key])]
    assert not different, f"{len(different)} of {len(wanted)} differ, such as {different[0]}"
