"""The papers as written: a plain Faust agent that runs the full-size models on one post at a time.

python -m benchmarks.peers.plain_faust BROKER PREFIX MODEL POSTS    prints the seconds that the posts took
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

import faust
import msgspec

from tickertide.streams.engine import Engine
from tickertide.streams.runtime import limit_threads


async def main(broker: str, prefix: str, model: str, posts: str) -> None:
    limit_threads(1)
    engine = Engine(Path(model), device="cpu")
    app = faust.App(
        f"{prefix}plain",
        broker=f"kafka://{broker}",
        value_serializer="raw",
        web_enabled=False,
        datadir=tempfile.gettempdir(),
    )
    annotations, signals = app.topic(f"{prefix}annotations"), app.topic(f"{prefix}signals")

    @app.agent(app.topic(f"{prefix}tweets"))
    async def annotate(stream):
        done, started = -1, 0.0  # the first post warms up
        async for value in stream:
            if not value.startswith(b'{"mark"'):
                for topic, records in (
                    (annotations, engine.feed(tweets=[value]).annotations),
                    (signals, engine.live().signals),
                ):
                    for record in records:
                        await topic.send(value=msgspec.json.encode(record))
                done, started = done + 1, started or time.perf_counter()
                if done == int(posts):
                    print(time.perf_counter() - started, flush=True)
                    os._exit(0)

    app.finalize()
    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
