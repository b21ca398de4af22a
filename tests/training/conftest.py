from contextlib import contextmanager

import msgspec
import pytest

from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs


@pytest.fixture
def history_of(tmp_path_factory):
    """Opens `tests.markets` records as a history."""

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
