"""JSON records: one object is a row, and an array of objects is many."""

import pyarrow as pa
from pydantic_core import from_json

from stream_app.wire import limits
from stream_app.wire.records import BadRecord, Reason, enforce
from stream_app.wire.rows import Row, to_table

MAX_CONTAINERS = 4 * limits.MAX_ROWS  # Two bytes of JSON can become a dict of 64 bytes or more.
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def read_json(value: bytes) -> Row | pa.Table:
    """Return the row, or the table of rows. `NaN` and `Infinity`, which Python writes, are read as cells."""
    if len(value) > MAX_CONTAINERS and (containers := value.count(b"{") + value.count(b"[")) > MAX_CONTAINERS:
        raise BadRecord(
            Reason.TOO_MANY_CELLS,
            f"the record has {containers:,} objects and arrays, and the limit is {MAX_CONTAINERS:,}: "
            "send fewer rows in each record",
        )
    try:
        parsed = from_json(value.removeprefix(BYTE_ORDER_MARK), allow_inf_nan=True, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            enforce(Reason.TOO_DEEP, limits.MAX_NESTING + 1)
        raise BadRecord(Reason.BAD_JSON, f"the record is not valid JSON: {error}") from None
    if isinstance(parsed, dict):
        return parsed
    if not isinstance(parsed, list):
        raise BadRecord(
            Reason.NOT_ROWS, "the record is a bare JSON value: send an object or an array of them"
        )
    enforce(Reason.TOO_MANY_ROWS, len(parsed))
    rows = [row if isinstance(row, dict) else {} for row in parsed]
    if parsed and not any(rows):
        raise BadRecord(Reason.NOT_ROWS, "the array holds no object with a column: send an array of objects")
    return to_table(rows)
