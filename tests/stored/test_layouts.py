"""A stored layout may change only with its version. `layouts/` has a file for each version of each format."""

from pathlib import Path

import numpy as np
import pytest
from msgspec import Struct, inspect

from tests.markets import Run, bar, price_history, tweet
from tests.stored.streams import FIRST_RELEASE
from tickertide.models.folder import open_model
from tickertide.operators.codec import Format
from tickertide.operators.loaded_models import Models
from tickertide.streams.feeds import alpaca, bluesky, rss, x, x_spending
from tickertide.streams.invented.feed import RECIPE
from tickertide.streams.kafka import control
from tickertide.streams.worker.journal import JOURNAL
from tickertide.streams.worker.rollout import GENERATION
from tickertide.streams.worker.snapshots import MANIFEST, SNAPSHOT

CONTROL = [MANIFEST, GENERATION, RECIPE, *(one for one in vars(control).values() if isinstance(one, Format))]
FEEDS = {
    "alpaca": alpaca.CURSOR,
    "bluesky": bluesky.CURSOR,
    "rss": rss.CURSOR,
    "x": x.CURSOR,
    "x_spending": x_spending.SPENT,
}
NAMED = {
    "snapshot": SNAPSHOT,
    "journal": JOURNAL,
    **FEEDS,
    **{f"control-{one.kind.strip('/')}": one for one in CONTROL},
}


def fields(kind, path=""):
    """A line for each leaf of a type. Names of classes are left out, since they are not stored."""
    if isinstance(kind, inspect.StructType):
        for place, field in enumerate(kind.fields):
            yield from fields(field.type, f"{path}.{f'{place}:' * kind.array_like}{field.encode_name}")
    elif isinstance(kind, inspect.DictType):
        yield from fields(kind.value_type, f"{path}{{{next(fields(kind.key_type)).strip()}}}")
    elif isinstance(kind, inspect.CollectionType):
        yield from fields(kind.item_type, f"{path}[]")
    elif isinstance(kind, inspect.TupleType | inspect.UnionType):
        is_tuple = isinstance(kind, inspect.TupleType)
        for place, one in enumerate(kind.item_types if is_tuple else kind.types):
            yield from fields(one, f"{path}[{place}]" if is_tuple else path)
    else:
        yield f"{path} {type(kind).__name__.removesuffix('Type').lower()}"


def arrays(value, path=""):
    if isinstance(value, np.ndarray):
        yield f"{path} {value.dtype.descr} {value.shape[1:]}"
    elif isinstance(value, Struct):
        for name in value.__struct_fields__:
            yield from arrays(getattr(value, name), f"{path}.{name}")
    elif isinstance(value, dict | list | tuple):
        for one in value.values() if isinstance(value, dict) else value:
            yield from arrays(one, f"{path}[]")


@pytest.fixture(scope="module")
def samples():
    """Values that hold every kind of array."""
    run = Run(Models.load(open_model(FIRST_RELEASE / "model"), "cpu"))
    run.feed([*price_history(["NEW"]), tweet("$NEW", "2025-03-03T15:00:00Z")]).close("2025-03-03")
    today = [tweet("$NEW is a buy", author="1"), bar("NEW", "2025-03-04T15:00:00Z", 100, interval="1m")]
    run.fold(batch := run.annotator(run.numbered(today)).batch)
    return {"snapshot": run.market.state, "journal": batch}


@pytest.mark.parametrize("name", NAMED)
def test_a_layout_is_the_one_recorded_for_its_version(name, samples, tmp_path):
    form = NAMED[name]
    lines = [*fields(inspect.type_info(form.layout)), *sorted(set(arrays(samples.get(name))))]
    now = tmp_path / f"{name}-{form.version}.txt"
    now.write_text("".join(f"{line.strip()}\n" for line in lines))
    recorded = Path(__file__).with_name("layouts") / now.name
    assert recorded.exists(), f"a new version: copy {now} to {recorded.parent}"
    assert now.read_text() == recorded.read_text(), "add an upgrade step, which raises the version"
