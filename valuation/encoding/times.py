"""Read each row's time, as seconds since 1970 in UTC."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuation.encoding.cells import is_text, numbers, text

EARLIEST, LATEST = -62_135_596_800, 253_402_214_400  # The years 1 to 9999, which `datetime` can show.
# Year first, as in ISO 8601: the one order that cannot be misread.
DATE_PATTERN = (
    r"^(?P<year>\d{4})(?:[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)|(?P<month2>\d\d)(?P<day2>\d\d)T)"
    r"(?:[T ]?(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))?)?"
    r" ?(?:Z|UTC|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def seconds(columns: Sequence[pa.Array]) -> NDArray[np.float64]:
    """Read one column of times, or columns of year, month, day, hour, minute and second. NaN is no time.

    A plain number is seconds since 1970. A time with no zone is in UTC.
    """
    if len(columns) > 1:
        result = _from_parts(*(numbers(column).values.astype(np.float64) for column in columns))
    else:
        result = dates(columns[0])
        if np.isnan(result).any():
            result = np.where(np.isnan(result), numbers(columns[0], {}).values, result)
    return np.where((result >= EARLIEST) & (result <= LATEST), result, np.nan)


def dates(column: pa.Array) -> NDArray[np.float64]:
    """Read the cells that are plainly dates, by their type or their spelling. Other cells give NaN."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"), safe=False)
    if pa.types.is_timestamp(column.type):
        return np.asarray(numbers(column.cast(pa.int64())).values / _TICKS[column.type.unit])
    if not is_text(column.type):
        return np.full(len(column), np.nan)
    found = pc.extract_regex(text(column), DATE_PATTERN)

    def part(name: str) -> NDArray[np.float64]:
        return numbers(pc.utf8_lpad(pc.struct_field(found, name), 1, "0")).values

    month, day = part("month") + part("month2"), part("day") + part("day2")
    local = _from_parts(part("year"), month, day, part("hour"), part("minute"), part("second"))
    east = np.where(pc.equal(pc.struct_field(found, "sign"), "-").to_numpy(zero_copy_only=False), -1, 1)
    return np.asarray(local - east * (3600 * part("zone_hour") + 60 * part("zone_minute")))


def _from_parts(*parts: NDArray[np.float64]) -> NDArray[np.float64]:
    lowest, highest = np.array([[1, 1, 1, 0, 0, 0], [9999, 12, 31, 24, 59, 61]], float)[:, :, None]
    fields = np.repeat(lowest, len(parts[0]), 1)
    fields[: len(parts)] = parts
    valid = ((fields >= lowest) & (fields <= highest)).all(0)
    year, month, day, hour, minute, second = np.where(valid, fields, lowest)
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1))
    total = (first + day - 1) * 86_400 + hour * 3_600 + minute * 60 + second
    return np.where(valid & (first + day <= following), total, np.nan)
