import pytest
from msgspec import Struct

from tickertide.errors import DamagedError, StateError
from tickertide.operators.codec import Format


class Third(Struct):
    cents: int
    note: str


STEPS = (lambda dollars: {"cents": 100 * dollars}, lambda second: second | {"note": ""})
THIRD = Format("price", Third, STEPS)


def test_each_older_version_passes_through_the_steps_after_it():
    first, second = Format("price", int).encode(3), Format("price", dict, STEPS[:1]).encode({"cents": 300})
    assert THIRD.decode(first) == THIRD.decode(second) == THIRD.read(1, b"3") == Third(300, "")
    assert THIRD.encode(Third(1, "x")).startswith(b"tickertide price 3\n")


def test_a_newer_version_is_refused_and_is_not_taken_for_damage():
    with pytest.raises(StateError, match="price format 3 and this tickertide reads 1") as refusal:
        Format("price", int).decode(THIRD.encode(Third(1, "")))
    assert not isinstance(refusal.value, DamagedError)
    for damaged in (b"", b"tickertide price 2\n\x01", THIRD.encode(Third(1, "x"))[:-1]):
        with pytest.raises(DamagedError):
            THIRD.decode(damaged)
