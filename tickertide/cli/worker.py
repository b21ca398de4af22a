"""The `worker` command."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tickertide.cli.failures import report
from tickertide.cli.options import ClusterOptions, EngineOptions


def worker(
    engine: EngineOptions,
    cluster: ClusterOptions,
    data_dir: Annotated[
        Path, Option(metavar="DIR", help="Faust's working folder. All state is in Kafka.")
    ] = Path("worker-data"),
    web_port: Annotated[
        int, Option(min=1, max=65535, help="The port of /metrics, /healthz and /signals.")
    ] = 6066,
    web_host: Annotated[str, Option(help="The address to serve them on. There is no login.")] = "127.0.0.1",
    grace: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long after the close a live day takes records.")
    ] = 1200,
    replace: Annotated[
        str | None,
        Option(metavar="MODEL_ID", help="Catch up, then take over from this running model."),
    ] = None,
) -> None:
    """Run a Faust worker. For more throughput or for failover, run it again with another --web-port.

    Example: tickertide worker --broker 127.0.0.1:9092 --data-dir worker-data --web-port 6066
    """
    import asyncio

    from tickertide.streams.worker.app import WorkerSettings, run_worker

    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
    loop = asyncio.new_event_loop()
    status = 0
    try:
        loop.run_until_complete(
            run_worker(engine, cluster, WorkerSettings(data_dir, web_host, web_port, grace, replace))
        )
    except BaseException as error:
        status = report(error)
    # Faust's threads would rejoin the group, or wait for a broker that is away, if they were let run.
    sys.stderr.flush()
    os._exit(status)
