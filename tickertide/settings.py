"""What a run is set up with. Light to import: the command line builds these before it loads the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

_OF_A_GENERATION = ("journal", "snapshots", "workers")


@dataclass(frozen=True)
class EngineSettings:
    """`model` defaults to the packaged one, and `symbols`, the watchlist, to every stock."""

    model: Path | None = None
    symbols: frozenset[str] | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    device: str = "auto"
    threads: int = 1  # of the math libraries
    processes: int = 1  # that check and annotate records in a replay
    company_list: bool = True  # the packaged names and tickers of today's US-listed companies
    names_in_tweets: bool = False  # and listings and bare tickers, as in news


@dataclass(frozen=True)
class Cluster:
    """How to reach Kafka, and what the topics are called and made with."""

    broker: str = "127.0.0.1:9092"
    prefix: str = "tickertide."
    partitions: int = 4
    replication: int | None = None
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    generation: int = 0

    def topic(self, name: str) -> str:
        return self.prefix + name + (self.suffix if name in _OF_A_GENERATION else "")

    @property
    def suffix(self) -> str:
        """Each model that the stream has run has a state of its own, numbered from the second on."""
        return f".{self.generation}" if self.generation else ""
