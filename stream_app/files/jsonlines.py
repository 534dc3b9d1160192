"""JSON Lines. Each line is decoded as a record on a topic would be."""

from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa

from stream_app.files.draw import nested_columns, stack
from stream_app.files.source import BATCH_BYTES, Source, excerpt
from stream_app.wire.decode import Decoder, Refused
from valuation.errors import InputError

TEXT_BYTES = BATCH_BYTES // 2  # Parsed, the lines take many times their length.


class JsonLinesFile(Source):
    """A file whose lines are rows. Keys may come in any order, and an absent one is a missing cell."""

    def _read(self) -> Iterator[pa.Table]:
        done = 0
        with self._open_text() as text:
            while lines := text.readlines(TEXT_BYTES):
                tables = list(self._decode(lines, done))
                if not done and self.unreadable > sum(map(len, tables)):
                    raise InputError(f"{self.unreadable_example} Write one JSON object on each line.")
                done += len(lines)
                # A word in place of a vector keeps a table of its own, so that it costs one row only.
                for _, alike in groupby(tables, nested_columns):
                    yield stack(list(alike))

    def _decode(self, lines: list[str], done: int) -> Iterator[pa.Table]:
        filled = [(number, line.strip()) for number, line in enumerate(lines, done + 1) if line.strip()]
        for outcome in Decoder().decode_many((line.encode(), None) for _, line in filled):
            if isinstance(outcome, Refused):
                number, line = filled[outcome.first]
                self._skip(f"line {number}, {excerpt(line)}: {outcome.error}.")
            else:
                yield outcome.table
