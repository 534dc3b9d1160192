"""Print each of a market's alerts once, as it fires and as it resolves.

python examples/print_alerts.py localhost:9092 homes
"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(broker: str, market: str) -> None:
    seen = set()  # Delivery is at least once. A real consumer keeps these with whatever it does about them.
    consumer = AIOKafkaConsumer(f"{market}.results", bootstrap_servers=broker, auto_offset_reset="earliest")
    async with consumer:
        async for record in consumer:
            headers = dict(record.headers)
            if headers["ce_type"] == b"feedworth.alert.v1" and headers["ce_id"] not in seen:
                seen.add(headers["ce_id"])
                alert = json.loads(record.value)
                print(f"{alert['state']} {alert['kind']}: {alert['summary']!r}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
