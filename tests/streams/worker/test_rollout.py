import shutil
from datetime import date

import pytest

from tests.comparing import assert_same_closes, read_lines
from tests.stored.streams import FIRST_RELEASE, PARTS, as_options, given
from tests.workers import kafka_options, read_topic, refused_worker, running_worker, tickertide
from tickertide.errors import StateError
from tickertide.models.folder import open_model
from tickertide.models.folder_writing import writing_part
from tickertide.models.slot.predictor import Predictor, PredictorConfig, initial_weights
from tickertide.streams.worker.rollout import PACKAGED_MODELS, Generation, Rollout

A, MONDAY, TUESDAY = FIRST_RELEASE / "model", date(2025, 3, 3), date(2025, 3, 4)
NEXT_DAY = "2025-03-07"  # after the one that is open


def ran(*models, closed=MONDAY):
    """Each took over from TUESDAY on."""
    generations = [Generation(models[0], date.min, 0), *(Generation(one, TUESDAY, 1) for one in models[1:])]
    return Rollout(dict(enumerate(generations)), {0: closed})


def test_a_replacement_works_once_and_the_refusal_says_how_to_repeat_it():
    assert (
        ran("a").choose("b", "a", is_packaged=False) == ran("a", "b").choose("b", "a", is_packaged=False) == 1
    )
    assert ran("a", "b").choose("a", "b", is_packaged=False) == 2
    with pytest.raises(StateError, match=r"--replace a\.3,"):
        ran("a", "b", "a").choose("b", "a", is_packaged=False)
    assert ran("a", "b", "a").choose("b", "a.3", is_packaged=False) == 3
    with pytest.raises(StateError, match=r"--replace a\.5,"):
        ran("a", "b", "a", "b", "a").choose("b", "a.3", is_packaged=False)


def test_a_replaced_model_starts_only_while_it_has_a_day_to_close():
    assert ran("a", "b", closed=date(2025, 2, 28)).choose("a", None, is_packaged=False) == 0
    with pytest.raises(StateError, match="runs model b"):
        ran("a", "b").choose("a", None, is_packaged=False)


def test_only_a_packaged_model_gives_way_to_the_next_and_only_once():
    packaged = PACKAGED_MODELS[-1]
    assert packaged == open_model().id, "add the new packaged model's id, so that the next release knows it"
    assert ran(packaged).choose("next", None, is_packaged=True) == 1
    for rollout, is_packaged in (
        (ran(packaged), False),
        (ran("own"), True),
        (ran(packaged, "next", packaged), True),
    ):
        with pytest.raises(StateError):
            rollout.choose("next", None, is_packaged=is_packaged)


@pytest.fixture(scope="module")
def b(tmp_path_factory):
    base, retrained = open_model(A), tmp_path_factory.mktemp("b")
    with writing_part(retrained, "slot", base) as folder:
        shutil.copytree(base.part("slot"), folder, dirs_exist_ok=True)
        Predictor(config := PredictorConfig(slope=1.0), initial_weights(config, 1)).save(folder)
    return retrained


def replayed_by(model, folder):
    tickertide(
        "replay", *as_options(given(FIRST_RELEASE, *PARTS), folder), "--model", model, "--out", folder / "out"
    )
    return read_lines(folder / "out/signals.jsonl")


def publish(cluster, folder, *parts, options=()):
    tickertide(
        "publish", *kafka_options(cluster), *as_options(given(FIRST_RELEASE, *parts), folder), *options
    )


def test_a_running_stream_moves_to_another_model_at_a_close(cluster, b, tmp_path):
    old, new, a_id = replayed_by(A, tmp_path), replayed_by(b, tmp_path), open_model(A).id
    publish(cluster, tmp_path, *PARTS[:2], options=["--no-close"])
    with running_worker(cluster, tmp_path, "--model", A) as first:
        assert f"--replace {a_id}" in refused_worker(cluster, tmp_path, "--model", b)
        with running_worker(cluster, tmp_path, "--model", b, "--replace", a_id) as second:
            assert f"signals start with {NEXT_DAY}" in second.log()
            publish(cluster, tmp_path, "unsent")
            first.has_closed(old), second.has_closed(new)
            first.wait(lambda: "can be stopped" in first.log())
    expected = [one for one in old if one["day"] < NEXT_DAY] + [one for one in new if one["day"] >= NEXT_DAY]
    assert_same_closes(read_topic(cluster, "signals"), expected)
    assert len(read_topic(cluster, "annotations")) == len(read_lines(tmp_path / "out/annotations.jsonl"))


def test_there_and_back_on_one_day_keeps_its_close_whichever_workers_restart(cluster, b, tmp_path):
    expected, a_id, b_id = replayed_by(A, tmp_path), open_model(A).id, open_model(b).id
    publish(cluster, tmp_path, *PARTS[:2], options=["--no-close"])
    with (
        running_worker(cluster, tmp_path, "--model", A) as first,
        running_worker(cluster, tmp_path, "--model", b, "--replace", a_id) as second,
        running_worker(cluster, tmp_path, "--model", A, "--replace", b_id) as third,
    ):
        assert second.stop() == 0
        assert f"runs model {a_id}" in refused_worker(cluster, tmp_path, "--model", b, "--replace", a_id)
        assert first.stop() == 0
        with running_worker(cluster, tmp_path, "--model", A):
            publish(cluster, tmp_path, "unsent")
            third.has_closed(expected)
    assert_same_closes(read_topic(cluster, "signals"), expected)
