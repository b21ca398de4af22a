import os
import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest
from hypothesis import Phase, settings

from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.kafka.local import free_port, running_broker

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TICKERTIDE_TEST_DATA"):
        pytest.skip("TICKERTIDE_TEST_DATA is not set")
    return Path(os.environ["TICKERTIDE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def models():
    from tickertide.streams.engine import load_models

    return load_models(EngineSettings(device="cpu"))


@pytest.fixture(scope="session")
def invented(tmp_path_factory):
    """Files of a small invented market, long enough for p_up and z-scores."""
    from tickertide.streams.invented.market import invented_days, write_invented

    return write_invented(invented_days(1, days=50, tweets=60), tmp_path_factory.mktemp("invented"))


@pytest.fixture(scope="session")
def replayed(invented, tmp_path_factory):
    """The folder of `replay`'s outputs for those files."""
    from tickertide.streams.files.inputs import Inputs
    from tickertide.streams.replay_files import replay_files

    out = tmp_path_factory.mktemp("replayed")
    replay_files(Inputs(*([path] for path in invented.values())), EngineSettings(), out, lambda *_: None)
    return out


@pytest.fixture(scope="session")
def java():
    if not (shutil.which("java") and shutil.which("mvn")):
        (pytest.fail if os.environ.get("TICKERTIDE_TEST_REQUIRE_KAFKA") else pytest.skip)(
            "needs Java and Maven"
        )


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    port = free_port()
    with running_broker(port, tmp_path_factory.mktemp("kafka")):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def cluster(broker):
    """The shared broker, with topics of the test's own."""
    return Cluster(broker, prefix=f"t{uuid.uuid4().hex[:8]}.", partitions=2)


@pytest.fixture
def history_of(tmp_path_factory):
    """Opens `tests.markets` records as a history."""
    from tickertide.streams.files.history import open_history
    from tickertide.streams.files.inputs import Inputs

    @contextmanager
    def opened(records):
        folder, paths = tmp_path_factory.mktemp("history"), {}
        for source in {source for source, _ in records}:
            paths[source] = [folder / f"{source}.jsonl"]
            lines = [record for its_source, record in records if its_source == source]
            paths[source][0].write_bytes(msgspec.json.Encoder().encode_lines(lines))
        with open_history(Inputs(**paths), lambda *_: None) as history:
            yield history

    return opened
