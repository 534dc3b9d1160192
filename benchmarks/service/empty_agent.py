"""Print the records per CPU second of a Faust agent that does nothing.

python -m benchmarks.service.empty_agent BROKER TOPIC RECORDS FOLDER
"""

import asyncio
import os
import sys
import time

import faust

WARM_UP = 1_000


async def main(broker: str, topic: str, records: int, folder: str) -> None:
    app = faust.App(
        f"{topic}.empty",
        broker=f"kafka://{broker}",
        datadir=folder,
        web_enabled=False,
        topic_disable_leader=True,
    )

    @app.agent(app.topic(topic, value_serializer="raw"))
    async def nothing(stream):
        seen = 0
        async for _ in stream:
            seen += 1
            if seen == WARM_UP:
                start = time.process_time()
            elif seen == WARM_UP + records:
                print(records / (time.process_time() - start), flush=True)
                os._exit(0)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]))
