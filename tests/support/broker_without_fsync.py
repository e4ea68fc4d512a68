"""`python broker_without_fsync.py DIRECTORY PORT` runs the embedded broker with Kafka's own default for fsync."""

import asyncio
import sys
from pathlib import Path

from signoff.streams.kafka.embedded_broker import embedded_broker, watch


async def serve(directory, port):
    async with embedded_broker(directory, port, {"log.flush.interval.messages": 2**63 - 1}) as process:
        print("Kafka is ready", flush=True)
        await watch(process, directory)


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), int(sys.argv[2])))
