"""The commands that score signals against what prices did: `evaluate direction`, `signals` and `opinions`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tickertide.cli.inputs import InputOptions
from tickertide.cli.options import EngineOptions, Seed
from tickertide.cli.progress import showing_progress
from tickertide.cli.train import reading_history
from tickertide.errors import InputError
from tickertide.extras import require

if TYPE_CHECKING:
    from tickertide.evaluation.report import Report
    from tickertide.evaluation.studies.signals import Terms


def _writable(path: Path | None) -> Path | None:
    """Checked before the work, which takes minutes."""
    if path and (path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir()):
        raise InputError(f"--report {path}: give a name that ends in .html, in a folder that exists")
    return path


def _day(text: str) -> Any:
    return Option(formats=["%Y-%m-%d"], metavar="DATE", help=text)


Page = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write the results as one page.", callback=_writable)
]
First = Annotated[datetime | None, _day("The first day predicted in the test period.")]
Last = Annotated[datetime | None, _day("The last day predicted in the test period.")]
Cost = Annotated[float, Option(min=0, max=10_000, help="What a trade costs, in basis points of its value.")]


def direction(
    inputs: InputOptions,
    engine: EngineOptions,
    test_from: First = None,
    test_until: Last = None,
    cost_bp: Cost = 5,
    baselines: Annotated[
        bool, Option(help="Train the baselines, and again for each quarter. That is most of the work.")
    ] = True,
    report: Page = None,
    seed: Seed = 0,
) -> None:
    """Score a model's SLOT on the days after its training, beside baselines.

    The baselines are trained on the earlier days, so give the whole history.

    Example: tickertide evaluate direction --model my-model --tweets tweets.jsonl --bars prices/ --report r.html
    """
    if baselines or report:
        require("train", "--report" if report else "unless you give --no-baselines, this")
    from tickertide.evaluation.studies.direction import evaluate_direction

    with showing_progress() as progress, reading_history(inputs, engine.threads, progress) as history:
        terms = _terms(test_from, test_until, cost_bp)
        results = evaluate_direction(history, engine, terms, seed, progress, baselines=baselines)
    _show(results, report)


def signals(
    file: Annotated[Path, Argument(help="JSON lines with symbol, day, and score or p_up.")],
    inputs: InputOptions,
    test_from: First = None,
    test_until: Last = None,
    cost_bp: Cost = 5,
    report: Page = None,
) -> None:
    """Score any file of close signals against --bars.

    Example: tickertide evaluate signals results/signals.jsonl --bars prices/
    """
    if report:
        require("train", "--report")
    from tickertide.evaluation.studies.signals import evaluate_signals

    if not inputs.bars:
        raise InputError("give the --bars to score the signals against")
    with showing_progress() as progress, reading_history(inputs, 1, progress) as history:
        results = evaluate_signals(file, history, _terms(test_from, test_until, cost_bp))
    _show(results, report)


def opinions(inputs: InputOptions, engine: EngineOptions, report: Page = None, seed: Seed = 0) -> None:
    """Score the top opinions by what following them would have made.

    Example: tickertide evaluate opinions --tweets tweets.jsonl --bars prices/
    """
    from tickertide.evaluation.report import Report
    from tickertide.evaluation.studies.opinions import evaluate_opinions
    from tickertide.streams.engine import load_models

    models = load_models(engine)
    with showing_progress() as progress, reading_history(inputs, engine.threads, progress) as history:
        tables = evaluate_opinions(history, models, engine, seed, progress)
    _show(Report("Top opinions", [f"Model {models.id}."], tables), report)


def _terms(first: datetime | None, last: datetime | None, cost_bp: float) -> "Terms":
    from tickertide.evaluation.studies.signals import Terms

    return Terms(first and first.date(), last and last.date(), cost_bp / 1e4)


def _show(results: "Report", page: Path | None) -> None:
    print(results.markdown())
    if page:
        page.write_text(results.html(), encoding="utf-8")
        print(f"Wrote {page}")
