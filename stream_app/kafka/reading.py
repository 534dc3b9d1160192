"""Reading a fixed stretch of one partition."""

import asyncio
from collections.abc import AsyncIterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from stream_app.kafka.connection import BrokerError

STALL_SECONDS = 60  # Records that exist arrive long before this, unless the broker is gone.
MAX_RECORDS = 1_000


async def read_span(
    consumer: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int
) -> AsyncIterator[list[ConsumerRecord]]:
    """Yield the records from offset `start` up to `end`. The partition must be assigned."""
    clock = asyncio.get_running_loop().time
    consumer.seek(partition, start)
    deadline = clock() + STALL_SECONDS
    while start < end:
        fetched = await consumer.getmany(partition, timeout_ms=200, max_records=MAX_RECORDS)
        if records := [record for record in fetched.get(partition, ()) if record.offset < end]:
            yield records
        # The position also passes transaction markers, for which no record comes.
        if (position := await consumer.position(partition)) > start:
            start, deadline = position, clock() + STALL_SECONDS
        elif clock() > deadline:
            raise BrokerError(
                f"Kafka sent nothing from {partition.topic} for {STALL_SECONDS} s: is it still up?"
            )
