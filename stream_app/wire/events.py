"""Results as Kafka records: CloudEvents in binary mode, whose payload is the plain JSON message."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from stream_app.wire.records import CONTENT_TYPE, JSON
from valuation.messages import Alert, Valuation

_RESULT: TypeAdapter[Valuation | Alert] = TypeAdapter(
    Annotated[Valuation | Alert, Field(discriminator="type")]
)


def to_record(message: Valuation | Alert) -> tuple[bytes, bytes, list[tuple[str, bytes]]]:
    """Return the key, value and headers of a result.

    Equal `ce_source` and `ce_id` mark a repeat. An alert has one id for firing and another for resolving,
    both the same across restarts; a valuation's id is a digest of its content.
    """
    value = message.model_dump_json().encode()
    alert = message if isinstance(message, Alert) else None
    attributes = {
        "specversion": "1.0",
        "id": f"{alert.id}.{alert.state}" if alert else hashlib.sha256(value).hexdigest()[:32],
        "source": f"/feedworth/{message.market}",
        "type": f"feedworth.{message.type}.v{message.schema_version}",
        "subject": alert and alert.vendor,
        "time": message.time and message.time.isoformat().replace("+00:00", "Z"),
    }
    headers = [(f"ce_{name}", text.encode()) for name, text in attributes.items() if text]
    return message.type.encode(), value, [*headers, (CONTENT_TYPE, JSON)]


def from_record(value: bytes) -> Valuation | Alert:
    """Read a result. Raises pydantic's `ValidationError` for anything else."""
    return _RESULT.validate_json(value)


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of the results topic's values."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A feedworth result",
        **_RESULT.json_schema(mode="serialization"),
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
