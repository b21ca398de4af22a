"""The `tickertide` command: its subcommands, where settings come from, and how errors are shown."""

import logging
import sys
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tickertide.cli import demo, evaluate, feed, history, kafka, text_models, train, watch, worker
from tickertide.cli.failures import report
from tickertide.cli.options import expand_groups
from tickertide.errors import InputError, TickertideError


def _group(summary: str, **commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        help=summary, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for name, command in commands.items():
        group.command(name)(expand_groups(command))
    return group


app = _group(
    "A real-time stock signal engine. Every option can also come from a TICKERTIDE_* variable or --config.",
    demo=demo.demo,
    replay=history.replay,
    tag=history.tag,
    kafka=kafka.kafka,
    worker=worker.worker,
    publish=history.publish,
    watch=watch.watch,
)
app.add_typer(
    _group(
        "Train a part of the model.",
        slot=train.train_slot,
        opinions=train.train_opinions,
        sentiment=text_models.train_sentiment,
        numerals=text_models.train_numerals,
        tagger=text_models.train_tagger,
    ),
    name="train",
)
app.add_typer(
    _group(
        "Score a model or its signals, with intervals and baselines.",
        direction=evaluate.direction,
        signals=evaluate.signals,
        opinions=evaluate.opinions,
        tagger=text_models.evaluate_tagger,
    ),
    name="evaluate",
)
app.add_typer(
    _group(
        "A live source to the input topics.",
        alpaca=feed.alpaca,
        bluesky=feed.bluesky,
        x=feed.x,
        rss=feed.rss,
        invented=demo.feed_invented,
    ),
    name="feed",
)


def _commands(group: Any) -> Iterator[Any]:
    for command in group.commands.values():
        yield from _commands(command) if hasattr(command, "commands") else [command]


def _options(command: Any) -> dict[str, Any]:
    """A command's options by their setting names: `--web-port` is `web_port`."""
    return {one.opts[0][2:].replace("-", "_"): one for one in command.params if one.opts[0].startswith("--")}


def _defaults(command: Any, settings: dict[str, Any]) -> dict[str, Any]:
    if hasattr(command, "commands"):
        return {name: _defaults(child, settings) for name, child in command.commands.items()}
    defaults = {}
    for name, option in _options(command).items():
        if name in settings:
            values = settings[name] if isinstance(settings[name], list) else [settings[name]]
            texts = [str(Path(one).expanduser()) if one.startswith("~/") else one for one in map(str, values)]
            defaults[option.name] = texts if option.multiple else ",".join(texts)
    return defaults


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tickertide {version('tickertide')}")
        raise typer.Exit


@app.callback()
def _configure(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="TICKERTIDE_CONFIG", help="A TOML file of settings by option name."
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version and exit.")
    ] = False,
) -> None:
    known = set()
    for command in _commands(context.command):
        for name, option in _options(command).items():
            option.envvar = option.envvar or f"TICKERTIDE_{name.upper()}"
            known.add(name)
    if config:
        try:
            written = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{config} is not TOML: {error}") from None
        settings = {name.replace("-", "_"): value for name, value in written.items()}
        if unknown := sorted(settings.keys() - known):
            raise InputError(f"{config}: no option is called {unknown[0]}")
        context.default_map = _defaults(context.command, settings)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("tickertide").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry; we report the outcome
    try:
        app()
    except (TickertideError, OSError) as error:
        sys.exit(report(error))
