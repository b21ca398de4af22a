"""What each release wrote, in a folder of its name, opens whole."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.comparing import agree, plain
from tests.markets import Run
from tests.stored.streams import PARTS, given, replayed, saved
from tests.stored.test_layouts import CONTROL, FEEDS
from tickertide.models.folder import open_model
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.market import Market
from tickertide.records import SOURCES, Annotation, Opinion, Signal
from tickertide.streams.feeds.stored import Stored
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.snapshots import SNAPSHOT

NOT_THE_MODELS = {"relevance"}  # newer fields that need no head

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*.*.*/")), ids=lambda one: one.name
)


def values(release, topic):
    return [value for one in saved(release) if one.topic == topic for _, value in one.records]


def holds(new, old):
    """Whether all that the release wrote is there. Later releases may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return agree(new, old)


def loaded(release):
    return Models.load(open_model(release / "model"), "cpu")


def test_its_snapshot_and_journal_go_on_to_the_closes_that_it_would_have_given(release):
    snapshot, run = (
        SNAPSHOT.decode(values(release, "snapshots")[-1]),
        Run(models := loaded(release), (2, 2, 2)),
    )
    [journal] = (one for one in saved(release) if one.topic == "journal")
    assert snapshot.market.days and snapshot.offset < journal.first + len(journal.records)
    assert len(msgspec.json.decode(snapshot.board, type=dict[str, Signal])) == 4
    run.market = Market(models, snapshot.market)
    for _, record in journal.records:
        run.fold(JOURNAL.decode(record))
    run.offsets.update(
        {(one.topic, one.number): len(one.records) for one in saved(release) if one.topic in SOURCES}
    )
    run.feed([(source, one) for source, records in given(release, "unsent").items() for one in records])
    released = replayed(release)
    run.close(released[-1]["day"])
    assert len(run.signals) == 8 and all(None not in (one.p_up, one.buzz_z) for one in run.signals)
    assert holds(plain(run.signals), released[-8:])
    assert {source: run.counts(source) for source in SOURCES} == {
        source: {"applied": len(records)} for source, records in given(release, *PARTS).items()
    }


def test_the_posts_that_its_snapshot_and_journal_hold_are_known_when_they_come_again(release):
    snapshot, run = (
        SNAPSHOT.decode(values(release, "snapshots")[-1]),
        Run(models := loaded(release), (2, 2, 2)),
    )
    run.market = Market(models, snapshot.market)
    for record in values(release, "journal"):
        run.fold(JOURNAL.decode(record))
    run.offsets.update(
        {(one.topic, one.number): len(one.records) for one in saved(release) if one.topic in SOURCES}
    )
    sent = given(release, "snapshotted", "journalled")
    for source in ("tweets", "news"):
        counts = run.feed([(source, one) for one in sent[source]]).counts(source)
        assert counts["applied"] == len(sent[source]) and counts["duplicate"] > 0


def test_its_model_gives_its_tags_and_leaves_the_fields_of_newer_heads_empty(release):
    run, posts = Run(loaded(release)), given(release, "snapshotted", "journalled")["tweets"]
    made = plain(run.annotator(run.numbered([("tweets", one) for one in posts])).annotations)
    released = {
        one["id"]: one for one in map(json.loads, values(release, "annotations")) if one["source"] == "tweets"
    }
    assert len(made) == len(released) > 400
    for new in made:
        old = released[new["id"]]
        assert holds(new, old)
        for now, then in [(new, old), *zip(new["mentions"], old["mentions"], strict=True)]:
            assert all(now[name] in (None, []) for name in now.keys() - then.keys() - NOT_THE_MODELS)


@pytest.mark.parametrize(
    ("topic", "kind"), [("signals", Signal), ("opinions", Opinion), ("annotations", Annotation)]
)
def test_its_topic_records_decode(release, topic, kind):
    records = values(release, topic)
    assert records
    assert all(holds(plain(msgspec.json.decode(one, type=kind)), json.loads(one)) for one in records)


def test_its_control_records_open(release):
    [records] = (one.records for one in saved(release) if one.topic == "control")
    assert len({key.partition(b"/")[0] for key, _ in records}) >= 6
    for key, value in records:
        [form] = (one for one in CONTROL if key.decode().startswith(one.kind))
        assert value is None or holds(plain(form.read(1, value)), json.loads(value))


@pytest.mark.parametrize("feed", FEEDS)
def test_its_cursors_and_spending_open_and_are_saved_again(release, feed, tmp_path):
    form, written = FEEDS[feed], release / f"feeds/{feed}.json"
    Stored(path := Path(shutil.copy(written, tmp_path)), form).save()
    assert holds(plain(Stored(path, form).state), json.loads(written.read_text())["state"])
