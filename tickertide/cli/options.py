"""Options that several commands share.

A command takes a whole group of them as one parameter, `cluster: ClusterOptions`, and `expand_groups`
turns that into the options of the function that builds the group.
"""

import functools
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tickertide.errors import InputError
from tickertide.extras import require
from tickertide.models.folder import open_model
from tickertide.settings import Cluster, EngineSettings

Model = Annotated[
    Path | None, Option(metavar="DIR", help="A model folder.", show_default="the packaged model")
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where the models run.")]
Threads = Annotated[int, Option(min=1, help="CPU threads to use.")]
Seed = Annotated[int, Option(min=0, help="Seed of the random numbers.")]
Symbols = Annotated[
    str | None,
    Option(metavar="A,B|FILE", help="The watchlist, or a file that lists it.", show_default="all"),
]
Names = Annotated[
    Path | None,
    Option(metavar="FILE", help="Company names and aliases, by symbol. They win over the packaged list."),
]
CompanyList = Annotated[
    bool,
    Option(
        help="Know today's US-listed companies. Turn it off for history in which tickers meant other firms."
    ),
]
NamesInTweets = Annotated[bool, Option(help="Find names and bare tickers in tweets too, not only cashtags.")]


def watchlist_of(symbols: str | None) -> frozenset[str] | None:
    from tickertide.streams.files.watchlist import read_watchlist

    return None if symbols is None else read_watchlist(symbols)


def names_of(path: Path | None) -> dict[str, list[str]]:
    from tickertide.streams.files.names import read_names

    return read_names(path) if path else {}


def _engine(
    model: Model = None,
    symbols: Symbols = None,
    names: Names = None,
    company_list: CompanyList = True,
    names_in_tweets: NamesInTweets = False,
    device: Device = "auto",
    threads: Annotated[
        int | None, Option(min=1, help="CPU cores to use.", show_default="up to 8 for replay, else 1")
    ] = None,
) -> EngineSettings:
    if model:  # a missing extra or a damaged model is reported before the input is read
        open_model(model)
    if device == "cuda":
        require("gpu", "--device cuda")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return EngineSettings(
        model,
        watchlist_of(symbols),
        names_of(names),
        device,
        threads or 1,
        threads or min(cores, 8),
        company_list,
        names_in_tweets,
    )


def _kafka(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Kafka", **more)


def _cluster(
    broker: Annotated[str, _kafka("Brokers, between commas.", metavar="HOST:PORT")] = Cluster.broker,
    prefix: Annotated[str, _kafka("What the topics' names start with.")] = Cluster.prefix,
    partitions: Annotated[int, _kafka("Partitions of a new topic.", min=1)] = Cluster.partitions,
    replication: Annotated[
        int | None, _kafka("Replicas of a new topic.", min=1, show_default="3, or all brokers if fewer")
    ] = None,
    tls: Annotated[bool, _kafka("Connect with TLS. The other TLS options imply it.")] = False,
    tls_ca: Annotated[Path | None, _kafka("Certificates to trust, as PEM.", metavar="FILE")] = None,
    tls_cert: Annotated[Path | None, _kafka("The client's certificate, as PEM.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, _kafka("The client's key, as PEM.", metavar="FILE")] = None,
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None, _kafka("Log in with SASL.")
    ] = None,
    sasl_username: Annotated[str | None, _kafka("The SASL user.")] = None,
    sasl_password: Annotated[
        str | None, _kafka("Give it as TICKERTIDE_SASL_PASSWORD: others can read a command line.")
    ] = None,
) -> Cluster:
    if not re.fullmatch(r"[\w.-]{0,200}", prefix, re.ASCII):
        raise InputError(f"--prefix {prefix!r}: Kafka allows only letters, digits, '.', '_' and '-'")
    if not all(re.fullmatch(r"[^\s/@]+:\d{1,5}", one) for one in broker.split(",")):
        raise InputError("--broker must be HOST:PORT, or several of them between commas")
    login = (sasl_mechanism, sasl_username, sasl_password)
    if any(login) and not all(login):
        raise InputError("SASL needs --sasl-mechanism, --sasl-username and TICKERTIDE_SASL_PASSWORD together")
    tls = tls or bool(tls_ca or tls_cert or tls_key)
    return Cluster(broker, prefix, partitions, replication, tls, tls_ca, tls_cert, tls_key, *login)


EngineOptions = Annotated[EngineSettings, _engine]
ClusterOptions = Annotated[Cluster, _cluster]


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter annotated with a function by that function's own parameters."""
    builders = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        builder = getattr(parameter.annotation, "__metadata__", [None])[0]
        if inspect.isfunction(builder):
            builders[parameter.name] = builder
            parameters += inspect.signature(builder).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        groups = {
            name: builder(**{option: given.pop(option) for option in inspect.signature(builder).parameters})
            for name, builder in builders.items()
        }
        command(**groups, **given)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])
    expanded.__signature__ = signature  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded
