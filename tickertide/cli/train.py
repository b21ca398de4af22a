"""The commands that train on a user's own history: `train slot` and `train opinions`."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickertide.cli.inputs import InputOptions
from tickertide.cli.options import EngineOptions, Seed
from tickertide.cli.progress import showing_progress
from tickertide.settings import EngineSettings

if TYPE_CHECKING:
    from tickertide.streams.files.inputs import Inputs

Out = Annotated[
    Path, Option(metavar="DIR", help="The model folder to write. Its other parts come from --model.")
]
Until = Annotated[
    datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last day to learn from.")
]


def train_slot(
    inputs: InputOptions, engine: EngineOptions, out: Out, until: Until = None, seed: Seed = 0
) -> None:
    """Train SLOT, which gives score and p_up, on tweets and daily bars.

    Example: tickertide train slot --tweets tweets.jsonl --bars prices/ --until 2024-12-31 --out my-model
    """
    from tickertide.training.slot import train_slot as recipe

    _train(recipe, inputs, engine, out, until, seed)


def train_opinions(
    inputs: InputOptions, engine: EngineOptions, out: Out, until: Until = None, seed: Seed = 0
) -> None:
    """Fit the groups that top opinions are picked from. Run it again after `train tagger`.

    Example: tickertide train opinions --tweets tweets.jsonl --news news.jsonl --out my-model
    """
    from tickertide.training.opinions import train_opinions as recipe

    _train(recipe, inputs, engine, out, until, seed)


def _train(
    recipe: Callable[..., dict[str, float]],
    inputs: "Inputs",
    engine: EngineSettings,
    out: Path,
    until: datetime | None,
    seed: int,
) -> None:
    from tickertide.streams.files.history import open_history
    from tickertide.streams.runtime import limit_threads

    limit_threads(engine.threads)
    with showing_progress() as progress, open_history(inputs, progress) as history:
        if first := next(history.rejects(), None):
            print(
                f"Leaving out {history.rejected:,} bad records, the first at {first.origin!r}: {first.reason!r}"
            )
        figures = recipe(history, engine, out, until=until and until.date(), seed=seed, progress=progress)
    for name, value in figures.items():
        print(
            f"{name.replace('_', ' ')}: {value:,}"
            if isinstance(value, int)
            else f"{name.replace('_', ' ')}: {value:.4f}"
        )
    print(f"Wrote {out}")
