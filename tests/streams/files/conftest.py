import json
from types import SimpleNamespace

import pytest

from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs


def _load(**options):
    with open_history(Inputs(**options), lambda *_: None) as history:
        records = [record for chunk in history.chunks(1000) for record in chunk]
        values = [json.loads(record.value) for record in records]
        return SimpleNamespace(records=records, values=values, rejects=list(history.rejects()))


@pytest.fixture
def load():
    return _load


@pytest.fixture
def read(tmp_path):
    """Save `content` as a file, and read it as `source`."""

    def save_and_load(source, content, name="ACME.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return _load(**{source: [path]}, **options)

    return save_and_load
