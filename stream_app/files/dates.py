"""Rewrite dates into ISO 8601, without guessing whether the day or the month comes first.

Dates with the year first pass unchanged, since the encoder reads them.
"""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuation.errors import InputError

DAY_NUMBERS = (25_000, 60_000)  # The years 1968 to 2064, as spreadsheets count days.
_ORDERS = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"),
}
_UNAMBIGUOUS = (
    "%d.%m.%Y",
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S%z", " %I:%M %p", " %I:%M:%S %p")
_DATE = (
    r"^(\d{1,2}[-/]\d{1,2}[-/]\d{2,4}|\d{1,2}\.\d{1,2}\.\d{4}"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})( \d{1,2}:.*)?$"
)
_PARTS = r"^(?P<first>\d{1,2})[-/](?P<second>\d{1,2})[-/]"


def day_numbers(times: np.ndarray | None) -> str | None:
    """Return a warning if times, in seconds since 1970, all look like a spreadsheet's count of days."""
    known = np.empty(0) if times is None else times[np.isfinite(times)]
    if not len(known) or not DAY_NUMBERS[0] < known.min() <= known.max() < DAY_NUMBERS[1]:
        return None
    return (
        f"times such as {known[0]:g} are read as seconds since 1970. "
        "If they are a spreadsheet's day numbers, save the column as dates."
    )


class DateSpeller:
    """Respells the dates of one pass over a file. A file has one order of day and month."""

    def __init__(self, order: str | None) -> None:
        self._stated = order
        self._order: str | None = None
        self._formats: list[str] = []

    def respell(self, name: str, cells: pa.Array) -> pa.Array:
        """Return `cells` with ISO dates if most of those with a digit are dates, and otherwise unchanged."""
        dates = cells.filter(pc.match_substring_regex(cells, _DATE))
        if 2 * len(dates) <= pc.match_substring_regex(cells, r"\d").true_count:
            return cells
        distinct = dates.unique()
        self._order = self._order or self._find_order(name, distinct)
        texts = distinct.to_pylist()
        written = pa.array([self._iso(text) for text in texts], pa.string())
        return pc.coalesce(written.take(pc.index_in(cells, distinct)), cells)

    def _find_order(self, name: str, dates: pa.Array) -> str | None:
        parts = pc.extract_regex(dates, _PARTS)
        dates, parts = dates.filter(parts.is_valid()), parts.drop_null()
        first, second = (parts.field(part).cast(pa.int8()) for part in ("first", "second"))
        day_first, month_first = (pc.greater(part, 12).true_count for part in (first, second))
        if day_first != month_first:
            return "dmy" if day_first > month_first else "mdy"
        if self._stated or not len(dates):
            return self._stated
        doubtful = dates.filter(pc.not_equal(first, second))
        raise InputError(
            f"in column {name!r}, {(doubtful if len(doubtful) else dates)[0].as_py()} may have the day or "
            "the month first. Say which with --dates dmy or --dates mdy."
        )

    def _iso(self, text: str) -> str | None:
        days = (*_ORDERS.get(self._order or "", ()), *_UNAMBIGUOUS)
        # A failed attempt is slow, so the formats that have worked go first.
        for formats in (self._formats, (day + clock for day in days for clock in _CLOCKS)):
            for spelling in formats:
                try:
                    moment = datetime.strptime(text, spelling)
                except ValueError:
                    continue
                if spelling not in self._formats:
                    self._formats.append(spelling)
                return moment.isoformat(" ") if ":" in spelling else moment.date().isoformat()
        return None
