"""CSV and TSV. Arrow splits them into text cells, so one odd cell never changes how a column is read."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.csv as arrow_csv

from stream_app.files.grid import HEAD_ROWS, Grid
from stream_app.files.source import BATCH_BYTES, excerpt
from stream_app.files.spelling import Speller, raw_bytes
from valuation.errors import InputError

SEPARATORS = "\t;,|"  # In order of preference: where two fit, the commas are decimal marks or prose.
BLOCK_BYTES = BATCH_BYTES // 4  # Arrow reads 32 blocks ahead. This is also the longest row.

csv.field_size_limit(HEAD_ROWS * BLOCK_BYTES)


class DelimitedFile(Grid):
    """A text file with a header, whose separator is a comma, a semicolon, a tab or a bar."""

    _separator = ","
    _quotes_checked = False

    def _read(self) -> Iterator[pa.Table]:
        with self._open_text() as text:
            lines = list(islice(text, HEAD_ROWS))
        if max(map(len, lines), default=0) > BLOCK_BYTES:
            raise InputError(f"a line is longer than {BLOCK_BYTES:,} characters. Use Parquet for such rows.")
        if any("\0" in line for line in lines[:1]):
            raise UnicodeError  # UTF-16 without a byte-order mark passes for UTF-8.
        self._separator = max(SEPARATORS, key=lambda separator: _evenness(lines, separator))
        reader = csv.reader(lines, delimiter=self._separator)
        numbered = [(row, reader.line_num) for row in reader]
        head = [row for row, _ in numbered]
        at, names = self._find_header(head)
        tables = self._split(numbered[at][1], _width(head[at:], max(names)), names)
        # Semicolons come from places that write 1.234 for a thousand and more.
        speller = Speller(self.conventions, self.warn, points_group_digits=self._separator == ";")
        yield from self._tidy(tables, speller)

    def _split(self, skip: int, width: int, names: dict[int, str]) -> Iterator[pa.Table]:
        places = [str(place) for place in names]
        reading = arrow_csv.ReadOptions(
            skip_rows=skip,
            column_names=[str(place) for place in range(width)],
            block_size=BLOCK_BYTES,
            use_threads=False,  # Line numbers are known only so.
            encoding=self._codec,
        )
        misfits: list[arrow_csv.InvalidRow] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        parsing = arrow_csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=True, invalid_row_handler=set_aside
        )
        cells = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()), include_columns=places
        )
        try:
            with self._open() as stream:
                for batch in arrow_csv.open_csv(stream, reading, parsing, cells):
                    self._count(misfits)
                    if any(b"\n" in raw_bytes(column) for column in batch.columns):
                        self._check_quotes()
                    yield pa.Table.from_arrays(batch.columns, list(names.values()))
        except pa.ArrowInvalid:
            self._check_quotes()  # It finds a wrong encoding too, and its messages say more than Arrow's.
            if self._has_lines_after(skip):
                raise
        self._count(misfits)

    def _count(self, misfits: list[arrow_csv.InvalidRow]) -> None:
        while misfits:
            row = misfits.pop(0)
            if "\n" in row.text:
                self._check_quotes()
            if row.text.strip(self._separator + " \t`"):
                cells = f"{row.actual_columns} cell(s), not {row.expected_columns}"
                self._skip(f"row {row.number}, {excerpt(row.text)}, has {cells}.")

    def _has_lines_after(self, skip: int) -> bool:
        with self._open_text() as text:
            return any(line.strip() for line in islice(text, skip, None))

    def _check_quotes(self) -> None:
        """Tell a cell that spans lines from a stray quote, which would swallow the rows after it."""
        if self._quotes_checked:
            return
        with self._open_text() as text:
            reader = csv.reader(text, delimiter=self._separator, strict=True)
            done = 0
            try:
                for _ in reader:
                    done = reader.line_num
            except csv.Error:
                raise InputError(
                    f'line {done + 1} has a quote (") that does not close at the end of its cell. '
                    'Remove it, or quote the whole cell and write the inner quote as "".'
                ) from None
        self._quotes_checked = True


def _evenness(lines: list[str], separator: str) -> tuple[float, bool]:
    """Score a separator by the share of rows that it cuts alike, if most, and by being in the first."""
    widths = [len(row) for row in csv.reader(lines, delimiter=separator) if row] or [0]
    share = max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)
    return share if 2 * share > 1 else 0, widths[0] > 1


def _width(rows: list[list[str]], last_column: int) -> int:
    """Count the cells in a row. Some writers end rows with a separator, but not the header."""
    widths = Counter(len(row) for row in rows if len(row) > last_column and not any(row[len(rows[0]) :]))
    return widths.most_common(1)[0][0]
