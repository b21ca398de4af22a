"""`replay` from files to files."""

from contextlib import ExitStack, nullcontext
from datetime import date
from pathlib import Path
from typing import NamedTuple

from tickertide.errors import InputError
from tickertide.operators.loaded_models import Models
from tickertide.operators.market.market import Closed
from tickertide.operators.timing import Timer
from tickertide.operators.trading_days import to_date
from tickertide.settings import EngineSettings
from tickertide.staging import replacing_files
from tickertide.streams.engine import load_models
from tickertide.streams.files.history import open_history
from tickertide.streams.files.inputs import Inputs
from tickertide.streams.progress import Progress
from tickertide.streams.replay import Lines, Replay, encode_lines
from tickertide.streams.runtime import limit_threads, spare_the_collector

OUTPUTS = ("signals", "annotations", "opinions", "rejects")


class Summary(NamedTuple):
    records: dict[str, dict[str, int]]  # by source and outcome, of those that could be read
    lines: dict[str, int]  # by output
    running: date | None  # the day that was left open
    unheard: list[str]  # of the watchlist, the stocks with no signal


def replay_files(
    inputs: Inputs,
    settings: EngineSettings,
    out: Path,
    progress: Progress,
    *,
    every: int = 0,
    models: Models | None = None,
    timer: Timer = nullcontext,
) -> Summary:
    read = {path.resolve() for path in (*inputs.tweets, *inputs.news, *inputs.bars)}
    paths = {name: out / f"{name}.jsonl" for name in OUTPUTS}
    for target in map(Path.resolve, paths.values()):
        if target in read or read.intersection(target.parents):
            raise InputError(f"{target} would be among the input: choose another --out")
    lines, unheard = dict.fromkeys(OUTPUTS, 0), set(settings.symbols or ())
    with ExitStack() as stack:
        with timer("read"):
            history = stack.enter_context(open_history(inputs, progress, settings.processes))
        replay = Replay(history, models or load_models(settings), settings, progress, every, timer)
        limit_threads(1)  # the cores go to the annotators' processes
        spare_the_collector()
        files = stack.enter_context(replacing_files(paths))
        for made in replay:
            if unheard and isinstance(made, Closed):
                unheard.difference_update(signal.symbol for signal in made.signals)
            for output, text in _lines_of(made) if isinstance(made, Closed) else [made]:
                files[output].write(text)
                lines[output] += text.count(b"\n")
    state = replay.market.state
    unheard.difference_update(*(day.symbols for day in state.days.values()))
    return Summary(
        state.ledger.totals(), lines, to_date(min(state.days)) if state.days else None, sorted(unheard)
    )


def _lines_of(closed: Closed) -> list[Lines]:
    return [Lines("signals", encode_lines(closed.signals)), Lines("opinions", encode_lines(closed.opinions))]
