"""Spreadsheets. Calamine holds a whole sheet in memory, which the formats limit to a million rows."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from stream_app.files.grid import HEAD_ROWS, Grid
from stream_app.files.spelling import Speller
from valuation.errors import InputError

BATCH_CELLS = 500_000  # Each is a Python string until its batch is built.


class Workbook(Grid):
    """One sheet of an Excel or OpenDocument workbook."""

    def _read(self) -> Iterator[pa.Table]:
        try:
            sheet = self._sheet()
        except CalamineError as error:
            raise InputError(f"not a workbook that can be opened ({error}). Save it again.") from None
        if not sheet.height:
            raise InputError("it is empty.")
        rows = ([_text(cell) for cell in row] for row in sheet.iter_rows())
        head = list(islice(rows, HEAD_ROWS))
        at, names = self._find_header(head)
        tables = _tables(chain(head[at + 1 :], rows), names)
        yield from self._tidy(tables, Speller(self.conventions, self.warn, points_group_digits=True))

    def _sheet(self) -> CalamineSheet:
        with CalamineWorkbook.from_path(self.path) as book:
            if self.conventions.sheet in book.sheet_names:
                return book.get_sheet_by_name(self.conventions.sheet or "")
            sheets = [
                book.get_sheet_by_name(entry.name)
                for entry in book.sheets_metadata
                if entry.visible == SheetVisibleEnum.Visible and entry.typ == SheetTypeEnum.WorkSheet
            ]
        filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
        tables = [
            sheet for sheet in filled if sheet.width > 1
        ] or filled  # One column beside a table is notes.
        if len(tables) != 1:
            names = ", ".join(repr(sheet.name) for sheet in filled)
            raise InputError(f"its sheets are {names}. Name one of them with --sheet.")
        if len(filled) > 1:
            self.warn(f"read the sheet {tables[0].name!r}, as the others have one column. See --sheet.")
        return tables[0]


def _tables(rows: Iterator[list[str]], names: dict[int, str]) -> Iterator[pa.Table]:
    while batch := list(islice(rows, max(1, BATCH_CELLS // len(names)))):
        columns = list(zip(*batch, strict=True))
        yield pa.table({name: pa.array(columns[place], pa.string()) for place, name in names.items()})


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A stored 1.234 is not in doubt, as typed text would be. Writing 1.2340 keeps it so.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(cell)
