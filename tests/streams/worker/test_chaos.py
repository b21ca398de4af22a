"""By default a short run on an invented market. TICKERTIDE_TEST_CHAOS=SEED adds 30 faults on all of ACL18."""

import os
from datetime import datetime

import pytest

from tests.comparing import assert_same_closes, by_id, read_lines
from tests.streams.worker.chaos import Chaos
from tests.workers import eventually, read_topic
from tickertide.settings import EngineSettings
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.replay_files import replay_files


def check(inputs, folder, faults, seed):
    replay_files(inputs, EngineSettings(), folder / "replayed", lambda *_: None)
    signals, opinions, annotations = (
        read_lines(folder / f"replayed/{name}.jsonl") for name in ("signals", "opinions", "annotations")
    )
    last_close = datetime.fromisoformat(signals[-1]["time"]).timestamp()
    with Chaos(folder, seed) as chaos:
        sent = chaos.run(inputs, faults)
        eventually(
            lambda: chaos.owner().metric("tickertide_watermark_timestamp_seconds") == last_close,
            400,
            chaos.report,
        )
        assert chaos.owner().metric("tickertide_records_total") == sent
        assert not chaos.owner().metric("tickertide_records_total", outcome="late")
        published = read_topic(chaos.cluster, "signals")
        by_id(published)
        assert_same_closes(published, signals)
        assert_same_closes(read_topic(chaos.cluster, "opinions"), opinions)
        tagged = [
            by_id(one | {"id": (one["source"], one["id"])} for one in side)
            for side in (read_topic(chaos.cluster, "annotations"), annotations)
        ]
        assert tagged[0] == tagged[1]
        assert not [log() for log in chaos.logs if "lost to retention" in log()]
    print(f"{sent:,} records; {len(published):,} signals for {len(signals):,} closes; seconds to fail over:")
    print(*(f"{seconds:.1f}" for seconds in chaos.failovers))
    print("seconds to go on without the journal's leader:", *(f"{one:.1f}" for one in chaos.leader_changes))


def test_no_record_is_lost_or_counted_twice_through_faults(java, invented, tmp_path):
    check(Inputs(*([path] for path in invented.values())), tmp_path, faults=5, seed=0)


@pytest.mark.skipif(not os.environ.get("TICKERTIDE_TEST_CHAOS"), reason="takes ten minutes")
def test_all_of_acl18_through_thirty_faults(java, real_data, tmp_path):
    acl18 = real_data / "acl18"
    inputs = Inputs([acl18 / "tweets.jsonl.gz"], [acl18 / "news.jsonl.gz"], [acl18 / "prices"])
    check(inputs, tmp_path, faults=30, seed=int(os.environ["TICKERTIDE_TEST_CHAOS"]))
