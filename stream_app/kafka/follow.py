"""Reading a market's results."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable

from aiokafka import AIOKafkaConsumer, TopicPartition
from pydantic import ValidationError

from stream_app.kafka.connection import Connection
from stream_app.kafka.reading import read_span
from stream_app.kafka.topics import Topics, exists
from stream_app.wire.events import from_record
from valuation.messages import Alert, Valuation

log = logging.getLogger(__name__)


async def follow(
    connection: Connection, topics: Topics, waiting: Callable[[], object] = lambda: None
) -> AsyncGenerator[Valuation | Alert, None]:
    """Yield the latest valuation and every result after it. Calls `waiting` once if there is none yet."""
    partition = TopicPartition(topics.results, 0)
    async with connection.admin() as admin:
        if not (existed := await exists(admin, topics.results)):
            waiting()
        while not await exists(admin, topics.results):
            await asyncio.sleep(0.5)
    async with connection.consumer() as consumer:
        consumer.assign([partition])
        latest = await _latest_valuation(consumer, partition)
        if latest is None and existed:
            waiting()
        if latest is None:
            await consumer.seek_to_beginning(partition)
        else:
            consumer.seek(partition, latest)
        async for record in consumer:
            try:
                message = from_record(record.value or b"")
            except ValidationError:
                log.warning(
                    "offset %d of %s is not a result that this release reads", record.offset, record.topic
                )
            else:
                yield message


async def _latest_valuation(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int | None:
    """Search backwards in doubling steps, since any number of alerts may follow the latest valuation."""
    first = (await consumer.beginning_offsets([partition]))[partition]
    end, step = (await consumer.end_offsets([partition]))[partition], 1
    while end > first:
        start = max(first, end - step)
        span = read_span(consumer, partition, start, end)
        if found := [
            record.offset async for records in span for record in records if record.key == b"valuation"
        ]:
            return found[-1]
        end, step = start, 2 * step
    return None
