"""Where a feed writes. Light to import."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Destination:
    """Records go to `folder`, to Kafka or to both. `data_dir` keeps each destination's cursors."""

    folder: Path | None = None
    kafka: bool = True
    data_dir: Path | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None
