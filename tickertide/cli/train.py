"""The commands that train on a user's own history: `train slot` and `train opinions`."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickertide.cli.inputs import InputOptions
from tickertide.cli.options import ClusterOptions, EngineOptions, Seed
from tickertide.cli.progress import showing_progress
from tickertide.errors import InputError
from tickertide.extras import require
from tickertide.models.folder_writing import check_destination
from tickertide.records import Source
from tickertide.settings import Cluster, EngineSettings
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.progress import Progress

if TYPE_CHECKING:
    from tickertide.streams.files.history import History

log = logging.getLogger(__name__)

Out = Annotated[
    Path, Option(metavar="DIR", help="The model folder to write. Its other parts come from --model.")
]
Until = Annotated[
    datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last day to learn from.")
]
Topics = Annotated[
    bool, Option("--topics", help="Learn from what Kafka's input topics hold, in place of files.")
]


def train_slot(
    inputs: InputOptions,
    engine: EngineOptions,
    cluster: ClusterOptions,
    out: Out,
    until: Until = None,
    seed: Seed = 0,
    topics: Topics = False,
) -> None:
    """Train SLOT, which gives score and p_up, on tweets and daily bars.

    Example: tickertide train slot --tweets tweets.jsonl --bars prices/ --until 2024-12-31 --out my-model
    """
    require("train", "training")
    from tickertide.training.slot.recipe import train_slot as recipe

    _train(recipe, _chosen(inputs, cluster, topics), ("tweets", "bars"), engine, out, until, seed)


def train_opinions(
    inputs: InputOptions,
    engine: EngineOptions,
    cluster: ClusterOptions,
    out: Out,
    until: Until = None,
    seed: Seed = 0,
    topics: Topics = False,
) -> None:
    """Fit the groups that top opinions are picked from.

    Example: tickertide train opinions --tweets tweets.jsonl --news news.jsonl --out my-model
    """
    require("train", "training")
    from tickertide.training.opinions import train_opinions as recipe

    _train(recipe, _chosen(inputs, cluster, topics), ("tweets", "news"), engine, out, until, seed)


@contextmanager
def reading_history(inputs: Inputs, threads: int, progress: Progress) -> Iterator["History"]:
    """For work that has no rejects to write: bad records are only reported."""
    from tickertide.streams.files.history import open_history
    from tickertide.streams.runtime import limit_threads

    limit_threads(threads)
    with open_history(inputs, progress) as history:
        if first := next(history.rejects(), None):
            log.warning(
                "leaving out %d bad records, the first at %r: %r",
                history.rejected,
                first.origin,
                first.reason,
            )
        yield history


def _chosen(inputs: Inputs, cluster: Cluster, topics: bool) -> Inputs | Cluster:
    if topics == bool(inputs.tweets or inputs.news or inputs.bars):
        raise InputError("give either files, such as --tweets and --bars, or --topics to read from Kafka")
    return cluster if topics else inputs


def _train(
    recipe: Callable[..., Mapping[str, object]],
    origin: Inputs | Cluster,
    sources: tuple[Source, ...],
    engine: EngineSettings,
    out: Path,
    until: datetime | None,
    seed: int,
) -> None:
    import asyncio

    from tickertide.staging import staging_folder
    from tickertide.streams.kafka.retained import copy_retained

    check_destination(out)
    with showing_progress() as progress, ExitStack() as stack:
        if isinstance(origin, Cluster):
            folder = stack.enter_context(staging_folder())
            origin = asyncio.run(copy_retained(origin, sources, folder, progress))
        history = stack.enter_context(reading_history(origin, engine.threads, progress))
        figures = recipe(history, engine, out, until=until and until.date(), seed=seed, progress=progress)
    for name, value in figures.items():
        form = {int: ",", float: ".3f"}.get(type(value), "")
        print(f"{name}: {value:{form}}")
    print(f"Wrote {out}")
