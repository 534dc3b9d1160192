"""Turn a table into rows of scaled float32, and say which rows could not be used."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from valuation.encoding import cells, times
from valuation.encoding.schema import Column, Schema, column_key
from valuation.encoding.tables import Table, name_columns, to_arrow

EXCERPT_CHARACTERS = 40  # Enough of a cell to recognise it.
EXPLAINED_REJECTS = 20  # Quoting a cell is slow, so a column quotes only its first few in a batch.


class RowReject(NamedTuple):
    """Why a row was left out. `reason` is a stable code and `detail` a sentence."""

    row: int
    reason: str
    column: str | None
    detail: str


@dataclass(frozen=True)
class Batch:
    """The usable rows of a table.

    `rows` has `Schema.width` dimensions, or `Schema.full_width` if any cell is missing. A missing cell sits
    at its column's centre, and raises that column's indicator.
    """

    rows: NDArray[np.float32]
    times: NDArray[np.float64] | None
    arrivals: NDArray[np.float64]
    """When each row reached the log, in seconds."""
    rejects: list[RowReject]
    unknown: dict[str, int]
    """The cells under each name that the schema does not have."""

    def __len__(self) -> int:
        return len(self.rows)


def read_column(column: Column, source: pa.Array, seed: int) -> cells.Cells:
    """Read a column's cells, unscaled."""
    if column.kind == "vector":
        return cells.vectors(source, column.width)
    if column.kind == "category":
        return cells.categories(
            source, hashlib.blake2b(f"{seed}/{column_key(column.name)}".encode()).digest()
        )
    return cells.numbers(source, cells.BOOLEAN_WORDS if column.kind == "boolean" else cells.TRUTH_WORDS)


class _Rejects(dict[int, RowReject]):
    """The first reason found against each row."""

    def add(
        self,
        bad: NDArray[np.bool_],
        reason: str,
        column: str | None,
        fault: str,
        source: pa.Array | None = None,
    ) -> None:
        subject = "the row" if column is None else f"column {column!r}"
        for number, row in enumerate(np.flatnonzero(bad).tolist()):
            quote = _excerpt(source, row) if source is not None and number < EXPLAINED_REJECTS else ""
            self.setdefault(row, RowReject(row, reason, column, f"{subject} {fault}{quote}"))


def _excerpt(source: pa.Array, row: int) -> str:
    if not (cells.is_text(source.type) or pa.types.is_integer(source.type)) or not source[row].is_valid:
        return ""
    return f": {str(source[row].as_py())[:EXCERPT_CHARACTERS]!r}"


class Encoder:
    """Encodes tables for one schema. Columns match by name, or by position for a bare array."""

    def __init__(self, schema: Schema, seed: int = 0):
        self.schema = schema
        self._seed = seed
        self._spans = schema.spans
        self._centres = [np.asarray(column.centre, np.float64) for column in schema.columns]
        self._names = [column.name for column in schema.columns]
        self._known = {column_key(name) for name in (*self._names, *schema.time, *schema.ignored)}
        self._key = lru_cache(maxsize=2 * len(self._known))(column_key)

    def encode(self, table: Table, arrival: ArrayLike = 0.0) -> Batch:
        """Encode the rows that can be used. No cell makes this raise, and no NaN or infinity comes out."""
        table = name_columns(to_arrow(table), self._names)
        rejects = _Rejects()
        sources, unknown = self._match(table, rejects)
        rows = np.empty((len(table), self.schema.width), np.float32)
        indicators = np.zeros((len(table), len(self._names)), np.float32)
        empty = np.ones(len(table), bool)
        for index, column in enumerate(self.schema.columns):
            source = sources.get(self._key(column.name), pa.nulls(len(table)))
            scaled, absent = self._scale(index, source, rejects)
            rows[:, self._spans[index]] = scaled
            empty &= absent == column.width
            indicators[:, index] = absent > 0 if column.kind == "category" else np.sqrt(absent)
        if empty.any():
            found = ", ".join(repr(name[:EXCERPT_CHARACTERS]) for name in list(unknown)[:3])
            hint = f" (it has {found})" if found else ""
            rejects.add(empty, "empty_row", None, f"has no value in any of the market's columns{hint}")
        moments = self._times(sources, len(table), rejects)
        arrivals = np.full(len(table), arrival, np.float64)
        if indicators.any():
            rows = np.hstack([rows, indicators])
        if rejects:
            rows, arrivals = np.delete(rows, list(rejects), 0), np.delete(arrivals, list(rejects))
            moments = None if moments is None else np.delete(moments, list(rejects))
        return Batch(rows, moments, arrivals, sorted(rejects.values()), unknown)

    def times(self, table: Table) -> NDArray[np.float64] | None:
        """Return every row's time in seconds, NaN where it has none. `None` if there is no time column."""
        table, rejects = to_arrow(table), _Rejects()
        return self._times(self._match(table, rejects)[0], len(table), rejects)

    def _match(self, table: pa.Table, rejects: _Rejects) -> tuple[dict[str, pa.Array], dict[str, int]]:
        sources: dict[str, pa.Array] = {}
        unknown: dict[str, int] = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            key = self._key(name)
            if key not in self._known:
                if filled := len(column) - column.null_count:
                    unknown[name] = filled
            elif key in sources:
                sources[key] = _either(name, sources[key], cells.plain(column), rejects)
            else:
                sources[key] = cells.plain(column)
        return sources, unknown

    def _scale(self, index: int, source: pa.Array, rejects: _Rejects) -> tuple[NDArray[Any], Any]:
        """Return a column's scaled cells, and how many elements each row lacks."""
        column = self.schema.columns[index]
        values, unreadable = read_column(column, source, self._seed)
        values = values.reshape(len(source), column.width)
        if unreadable is not None:
            reason, fault = _unreadable(column)
            rejects.add(unreadable, reason, column.name, fault, source)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values - self._centres[index]) / column.scale
        np.clip(scaled, -self.schema.clip, self.schema.clip, out=scaled)
        if np.isfinite(values).all():
            return scaled, 0
        reason, fault = _unreadable(column) if column.encoder else ("not_finite", "is infinite")
        rejects.add(np.isinf(values).any(1), reason, column.name, fault)
        absent = np.isnan(scaled)
        return np.where(absent, 0, scaled), absent.sum(1)

    def _times(
        self, sources: dict[str, pa.Array], count: int, rejects: _Rejects
    ) -> NDArray[np.float64] | None:
        if not self.schema.time:
            return None
        parts = [sources.get(self._key(name), pa.nulls(count)) for name in self.schema.time]
        moments = times.seconds(parts)
        fault = "is not a time (expected ISO 8601, such as 2024-01-31T09:30:00Z, or seconds since 1970)"
        quoted = parts[0] if len(parts) == 1 else None
        rejects.add(np.isnan(moments), "bad_time", ",".join(self.schema.time), fault, quoted)
        return moments


def _unreadable(column: Column) -> tuple[str, str]:
    if column.encoder:
        return "unreadable", f"could not be read by {column.encoder}"
    if column.kind == "vector":
        return "not_a_vector", f"is not a list of {column.width} numbers"
    return f"not_a_{column.kind}", f"is not a {column.kind}"


def _either(name: str, first: pa.Array, second: pa.Array, rejects: _Rejects) -> pa.Array:
    """Join two spellings of one column's name, as JSON rows may differ in them."""
    in_first, in_second = cells.mask(first.is_valid()), cells.mask(second.is_valid())
    try:
        kind = first.type if first.type == second.type else pa.large_string()
        both = pa.concat_arrays([first.cast(kind), second.cast(kind)])
    except pa.ArrowException:
        rejects.add(in_second, "duplicate_column", name, "is given twice")
        return first
    rejects.add(in_first & in_second, "duplicate_column", name, "is given twice")
    return both.take(np.arange(len(first)) + len(first) * in_second)
