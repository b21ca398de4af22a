"""The `kafka` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option


def kafka(
    port: Annotated[int, Option(min=1, max=65535, help="The port for clients, on 127.0.0.1.")] = 9092,
    controller_port: Annotated[
        int | None,
        Option(
            min=1,
            max=65535,
            help="Kafka's second port on 127.0.0.1, for its own controller.",
            show_default="a free one",
        ),
    ] = None,
    data_dir: Annotated[Path, Option(metavar="DIR", help="Where Kafka keeps its log.")] = Path("kafka-data"),
    setting: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A broker property. May repeat.")
    ] = None,
) -> None:
    """Run a one-node Apache Kafka on loopback, in the foreground. Needs Java 17 and Maven.

    Example: tickertide kafka --port 9092 --data-dir kafka-data
    """
    from tickertide.streams.kafka.local import KAFKA_VERSION, prepare_broker

    command, controller = prepare_broker(port, data_dir, setting or (), controller_port=controller_port)
    print(
        f"Starting Apache Kafka {KAFKA_VERSION} on 127.0.0.1:{port}, with its controller on {controller}. "
        "Ctrl-C stops it.",
        flush=True,
    )
    os.execv(command[0], command)  # this process becomes the broker, so that every signal reaches it
