"""Rewrite numbers and dates as people spell them into the one spelling that the encoder reads.

A cell that fits no spelling stays as it is, and the encoder rejects its row.
"""

from collections import Counter
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from stream_app.files.dates import DateSpeller
from stream_app.files.source import Conventions, excerpt
from valuation.encoding.cells import plain
from valuation.errors import InputError

MIN_EVIDENCE = 3  # One slip of a typist must not set the decimal mark of other columns.
MIN_MEASUREMENTS = 20  # Fewer distinct cells like "36 months" are plausibly categories.

_GAP = r"[ '’\x{a0}\x{202f}]"
_CURRENCY = r"\s*[$€£¥]\s*"
_WORD = r"^[^\d]*$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?[\pL%°][\pL/²³]{0,7}$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234 are numbers under either mark.
_OTHER = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"^[-+]?(\d+|[1-9]\d{{0,2}}(([{group}]\d{{3}})+|({_GAP}\d{{3}})+))?([{mark}]\d+)?([eE][-+]?\d+)?$"
    for mark, group in _OTHER.items()
}


class Speller:
    """Respells the batches of one pass over a file, and remembers what earlier batches settled."""

    def __init__(
        self, conventions: Conventions, warn: Callable[[str], None], *, points_group_digits: bool
    ) -> None:
        self._decimal = conventions.decimal
        self._warn = warn
        self._points_group_digits = points_group_digits
        self._dates = DateSpeller(conventions.dates)
        self._votes: dict[str, Counter[str]] = {}
        self._doubts: dict[str, str] = {}

    def respell(self, table: pa.Table) -> pa.Table:
        """Return `table`, whose cells are trimmed text, with plain numbers and ISO dates."""
        if not table.num_rows:
            return table
        columns = {name: plain(table[name]) for name in table.column_names}
        unsettled = {name: cells for name, cells in columns.items() if not self._is_routine(name, cells)}
        # All columns vote before any is rewritten, since one may settle another's decimal mark.
        numbers = {name: self._vote(name, cells) for name, cells in unsettled.items()}
        for name, cells in columns.items():
            if name not in numbers:
                columns[name] = _with_points(cells)
            elif numbers[name] is None:
                columns[name] = self._dates.respell(name, cells)
            else:
                columns[name] = self._rewrite(name, cells, numbers[name])
        return pa.table(columns)

    def _is_routine(self, name: str, cells: pa.Array) -> bool:
        """Tell, far faster than by matching each cell, that at most its decimal commas need rewriting."""
        votes, raw = self._votes.get(name), raw_bytes(cells)
        if votes is None or any(sign in raw for sign in b" '($") or not raw.isascii():
            return False
        marks = [mark for mark in _OTHER if mark.encode() in raw]
        settled = all(votes[mark] >= votes[_OTHER[mark]] + MIN_EVIDENCE for mark in marks)
        return settled and not (b"-" in raw and pc.ends_with(cells, "-").true_count)

    def _vote(self, name: str, cells: pa.Array) -> pa.Array | None:
        """Count the cells that fit one decimal mark alone. Return None unless the column holds numbers."""
        known = self._votes.get(name, Counter())
        signed = _signed(cells)
        fits = {mark: pc.match_substring_regex(signed, pattern) for mark, pattern in _PATTERNS.items()}
        with_digits = pc.invert(pc.match_substring_regex(cells, _WORD)).true_count
        numbers = pc.and_(pc.or_(fits["."], fits[","]), pc.not_equal(signed, "")).true_count
        if name not in self._votes and 2 * numbers <= with_digits:
            self._notice_units(name, cells)
            return None
        self._votes[name] = known + Counter(
            {mark: pc.and_not(fits[mark], fits[other]).true_count for mark, other in _OTHER.items()}
        )
        grouped = signed.filter(pc.match_substring_regex(signed, _GROUPED))
        commas = grouped.filter(pc.match_substring(grouped, ","))
        if len(grouped):
            self._doubts[name] = (commas if len(commas) else grouped)[0].as_py()
        return signed

    def _mark(self, name: str) -> str:
        own = self._votes[name]
        if own["."] != own[","]:
            return own.most_common(1)[0][0]
        whole = sum(self._votes.values(), Counter())
        if abs(whole["."] - whole[","]) >= MIN_EVIDENCE:
            return whole.most_common(1)[0][0]
        doubt = self._doubts.get(name)
        if doubt and not self._decimal and ("," in doubt or self._points_group_digits):
            grouped, fraction = doubt.replace(",", "").replace(".", ""), doubt.replace(",", ".")
            raise InputError(
                f"in column {name!r}, {doubt} may be {grouped} or about {float(fraction):.0f}. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        return self._decimal or "."

    def _rewrite(self, name: str, cells: pa.Array, signed: pa.Array) -> pa.Array:
        mark = self._mark(name)
        bare = _with_points(pc.replace_substring_regex(signed, rf"[{_OTHER[mark]}]|{_GAP}", ""))
        fits = pc.and_(
            pc.match_substring_regex(signed, _PATTERNS[mark]), pc.match_substring_regex(bare, _PLAIN)
        )
        return pc.if_else(fits, bare, cells)

    def _notice_units(self, name: str, cells: pa.Array) -> None:
        measured = cells.filter(pc.match_substring_regex(cells, _WITH_UNIT))
        if 2 * len(measured) > len(cells) and len(measured.unique()) >= MIN_MEASUREMENTS:
            if name not in self._doubts:
                self._doubts[name] = measured[0].as_py()
            self._warn(
                f"column {name!r} is read as text, because cells such as {excerpt(self._doubts[name])} "
                "carry a unit. Remove the unit to have them compared as numbers."
            )


def raw_bytes(cells: pa.StringArray) -> bytes:
    """Return the text of all cells, run together."""
    return bytes(cells.buffers()[2] or b"")


def _with_points(cells: pa.StringArray) -> pa.StringArray:
    raw = raw_bytes(cells)
    if b"," not in raw:
        return cells
    buffers = [*cells.buffers()[:2], pa.py_buffer(raw.replace(b",", b"."))]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, cells.null_count, cells.offset)


def _signed(cells: pa.Array) -> pa.Array:
    """Drop currency signs, and write −1, (1) and 1- as -1."""
    if not pc.match_substring_regex(cells, r"[−$€£¥(]|-$").true_count:
        return cells
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), _CURRENCY, "")
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
