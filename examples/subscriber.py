"""Prints each close signal: python examples/subscriber.py 127.0.0.1:9092 tickertide.signals"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(broker: str, topic: str) -> None:
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer:
        async for message in consumer:
            signal = json.loads(message.value)
            if signal["kind"] == "close":
                print(signal["day"], signal["symbol"], signal["p_up"], signal["sentiment"], flush=True)


asyncio.run(main(*sys.argv[1:]))
