"""What text files and sheets share: a table of text cells, with a title above it and clutter below."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from stream_app.files.source import Source, excerpt
from stream_app.files.spelling import Speller, raw_bytes
from valuation.encoding.cells import plain
from valuation.encoding.schema import column_key
from valuation.errors import InputError

HEAD_ROWS = 100  # No title is this long, and this many rows show which columns are in use.
NAMED_SHARE = 2 / 3  # A title or a row of group names fills fewer of the columns than this.
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


class Grid(Source):
    """A source whose cells are text. Subclasses split the file into cells, and this class tidies them."""

    def _find_header(self, head: Rows) -> tuple[int, dict[int, str]]:
        """Return the header's index among the first rows, and the name of each column that is in use."""
        head = [[cell.strip() for cell in row] for row in head]
        filled = [{place for place, cell in enumerate(row) if cell} for row in head]
        counts = Counter(place for places in filled for place in places)
        if not counts:
            raise InputError("it is empty.")
        # The first column is passed over: a title fills it, and a data frame's index leaves it unnamed.
        busy = {place for place, count in counts.items() if place and 2 * count >= max(counts.values())}
        starts = (at for at, row in enumerate(filled) if row and len(row & busy) >= NAMED_SHARE * len(busy))
        at = next(starts, 0)
        header = head[at]
        _check_header(header, max(busy, default=0))
        if above := [" ".join(filter(None, row)) for row in head[:at] if any(row)]:
            self.warn(f"passed over {len(above)} line(s) above the header. First: {excerpt(above[0])}")
        used = sorted(place for place in set().union(*filled[at:]) if place < len(header))
        names = {place: header[place] or f"Unnamed: {place}" for place in used}
        _check_distinct(list(names.values()))
        return at, names

    def _tidy(self, tables: Iterator[pa.Table], speller: Speller) -> Iterator[pa.Table]:
        """Drop empty rows and a closing row of totals, and respell numbers and dates."""
        filled = filter(len, map(_without_blanks, tables))
        table = next(filled, None)
        while table is not None:
            following = next(filled, None)
            yield speller.respell(self._without_total(table) if following is None else table)
            table = following

    def _without_total(self, table: pa.Table) -> pa.Table:
        first = table.column(0)
        word = first[-1].as_py() or ""
        if not _TOTAL.fullmatch(word) or pc.sum(pc.equal(first, word)).as_py() > 1:
            return table
        self.warn(f"left out the last row, which starts with {word!r}.")
        return table.slice(0, table.num_rows - 1)


def _without_blanks(table: pa.Table) -> pa.Table:
    """Trim each cell, make empty ones null, and drop the rows that hold nothing else."""
    columns = [_trimmed(plain(column)) for column in table.columns]
    table = pa.table(columns, names=table.column_names)
    if all(column.null_count for column in columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, columns)))
    return table


def _trimmed(cells: pa.Array) -> pa.Array:
    raw = raw_bytes(cells)
    if not raw.isascii() or any(space in raw for space in b" \t\r\n"):
        cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def _check_header(header: Sequence[str], last_column: int) -> None:
    start = excerpt(" | ".join(header))
    if len(header) <= last_column:
        raise InputError(
            f"the header {start} names {len(header)} column(s), and the rows below have more. "
            "Name every column, and quote cells that hold the separator."
        )
    numbers = [cell for cell in header if _NUMBER.fullmatch(cell)]
    values = [float(cell.replace(",", ".")) for cell in numbers]
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    # Years, wavelengths and pandas' 0, 1, 2 are names: they rise in even steps, as a row of data does not.
    are_names = len(steps) == 1 and min(steps) > 0 and (len(values) > 2 or min(steps) == 1)
    if 2 * len(numbers) >= len(header) and numbers != ["0"] and not are_names:
        raise InputError(f"the first row, {start}, looks like data. Add a row that names the columns.")


def _check_distinct(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        key = column_key(name)
        if key in seen:
            raise InputError(
                f"the columns {seen[key]!r} and {name!r} have one name, as letter case, spaces and "
                "underscores do not count. Rename one."
            )
        seen[key] = name
