"""JSON Lines: one object a line."""

import io
import json
from collections.abc import Iterator
from typing import Any

import orjson
import pyarrow as pa

from stream_app.files.source import BATCH_BYTES, Source, excerpt
from valuation.errors import InputError

TEXT_BYTES = BATCH_BYTES // 2  # Parsed, the lines take many times their length.


class JsonLinesFile(Source):
    """A file whose lines are rows. Keys may come in any order, and an absent one is a missing cell."""

    def _read(self) -> Iterator[pa.Table]:
        codec = self.conventions.codec
        number = 0
        with io.TextIOWrapper(self._open(), "utf-8-sig" if codec == "utf-8" else codec) as text:
            while lines := text.readlines(TEXT_BYTES):
                rows = []
                for line in map(str.strip, lines):
                    number += 1
                    if isinstance(row := _parse(line), dict):
                        rows.append(row)
                    elif line:
                        self._skip(f"line {number}, {excerpt(line)}, is not a JSON object.")
                if number == len(lines) and self.unreadable > len(rows):
                    raise InputError(f"{self.unreadable_example} Write one object on each line.")
                names = dict.fromkeys(name for row in rows for name in row)
                yield pa.table({name: _column([row.get(name) for row in rows]) for name in names})


def _parse(line: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        try:
            return json.loads(line)  # Python writes NaN for a missing number, and only Python reads it.
        except (ValueError, RecursionError):
            return None


def _column(cells: list[Any]) -> pa.Array:
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
        )
