import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tickertide.operators.market import seen_ids
from tickertide.operators.market.sample import Sample


def kept(sample):
    groups, index = sample.kept()
    return sorted(zip(groups.tolist(), sample.rows[index].tolist(), strict=True))


@given(seed=st.integers(0, 999), per_group=st.sampled_from([1, 4, 64]), total=st.sampled_from([3, 40, 999]))
def test_what_is_kept_does_not_depend_on_order_or_on_when_it_was_trimmed(seed, per_group, total):
    dice = np.random.default_rng(seed)
    groups, ranks = dice.geometric(0.3, 300), dice.integers(0, 2**64, 300, np.uint64)
    whole, pieces = (Sample(per_group, total, np.zeros(0, np.int64)) for _ in range(2))
    whole.add(groups, ranks, np.arange(300))
    for part in np.array_split(dice.permutation(300), 9):
        pieces.add(groups[part], ranks[part], part, [(str(row), "") for row in part])
        if dice.random() < 0.5:
            pieces.trim()
    assert kept(pieces) == kept(whole)
    assert len(kept(whole)) <= total
    assert [int(text) for text, _ in pieces.texts] == pieces.rows.tolist()


def test_a_group_keeps_its_lowest_ranks():
    sample = Sample(2, 100, np.zeros(0, np.int64))
    ranks = np.array([9, 1, 5, 7, 1], np.uint64) << np.uint64(40)
    sample.add(np.array([0, 0, 0, 1, 0]), ranks, np.array([9, 1, 5, 7, 1]))
    groups, index = sample.kept(np.array([0]))
    assert (groups.tolist(), sample.rows[index].tolist()) == ([0, 0], [1, 5])
    assert kept(sample) == [(0, 1), (0, 5), (1, 7)]


def test_ids_are_remembered_for_a_generation_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(seen_ids, "GENERATION", 1000)
    seen, ids = seen_ids.SeenIds(), np.random.default_rng(0).integers(1, 2**64, 20_000, np.uint64)
    assert all(seen.add(part).all() for part in np.split(ids, 200))
    assert not seen.add(ids[-1000:]).any()
    assert not seen.holds(ids[:1000]).any()
    assert len(seen.newer) + len(seen.older) <= 8192
