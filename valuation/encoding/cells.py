"""Read a column's cells as numbers, vectors or categories, whatever type they arrived in.

A reader never raises on a cell. It marks the cells that it cannot read, and the encoder rejects their rows.
"""

import hashlib
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuation.encoding.schema import CATEGORY_WIDTH, column_key

MISSING_WORDS = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"])
TRUTH_WORDS = {"true": "1", "false": "0"}
BOOLEAN_WORDS = TRUTH_WORDS | {"yes": "1", "no": "0", "y": "1", "n": "0", "t": "1", "f": "0"}
NUMBER_PATTERN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"


class Cells(NamedTuple):
    """A column as numbers, of shape (rows,) or (rows, width). NaN is a missing cell."""

    values: NDArray[Any]
    unreadable: NDArray[np.bool_] | None = None


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, with no dictionary or extension type around its values."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if isinstance(column, pa.DictionaryArray):
        values = column.dictionary
        return plain((values.cast(pa.string()) if is_text(values.type) else values).take(column.indices))
    return column


def is_text(kind: pa.DataType) -> bool:
    """Tell whether a type holds strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    """Tell whether a type holds a list in each cell."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def mask(flags: pa.Array) -> NDArray[np.bool_]:
    """Return Arrow booleans as numpy's, with null as false."""
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def _none_readable(column: pa.Array, *width: int) -> Cells:
    return Cells(np.full((len(column), *width), np.nan), mask(column.is_valid()))


def text(column: pa.Array) -> pa.Array:
    """Return cells as trimmed strings, with null for each way of writing a missing cell."""
    # JSON makes floats of codes, and 12345678901 is not 1.2345678901e+10.
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        digits = pc.if_else(whole, column, None).cast(pa.int64(), safe=False)
        column = pc.coalesce(digits.cast(pa.string()), column.cast(pa.string()))
    trimmed = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), MISSING_WORDS), None, trimmed)


def numbers(column: pa.Array, words: Mapping[str, str] = TRUTH_WORDS) -> Cells:
    """Read numbers. `words` are the other spellings that count as one."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return Cells(column.to_numpy(zero_copy_only=False))
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return numbers(column.cast(pa.float64(), safe=False))
    if not is_text(kind):
        return _none_readable(column)
    try:
        return numbers(column.cast(pa.float64()))
    except pa.ArrowInvalid:
        spelt = pc.ascii_lower(text(column))
    for word, number in words.items():
        spelt = pc.if_else(pc.equal(spelt, word), number, spelt)
    readable = pc.match_substring_regex(spelt, NUMBER_PATTERN)
    return Cells(
        numbers(pc.if_else(readable, spelt, None).cast(pa.float64())).values, mask(pc.invert(readable))
    )


def as_lists(column: pa.Array) -> pa.Array:
    """Split text such as `[0.1, 0.2]`, the form that a vector takes in a CSV file, into lists."""
    if not is_text(column.type):
        return column
    return pc.split_pattern_regex(pc.utf8_trim(text(column), "[] \n"), r"[\s,\[\]]+")


def flatten(column: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """Return the elements of lists nested to any depth, and how many of them each row has."""
    ends = np.arange(len(column) + 1)
    while is_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        ends = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])[ends]
        column = plain(column.flatten())
    return column, np.diff(ends)


def vectors(column: pa.Array, width: int) -> Cells:
    """Read lists of `width` numbers. A null list is missing, and a list of another length is unreadable."""
    column = as_lists(column)
    if not is_list(column.type):
        return _none_readable(column, width)
    elements, lengths = flatten(column)
    values, unreadable = numbers(elements)
    fits = lengths == width
    if fits.all() and unreadable is None:
        return Cells(values.reshape(-1, width))
    cells = _none_readable(column, width)
    assert cells.unreadable is not None
    kept = np.repeat(fits, lengths)
    cells.values[fits] = values[kept].reshape(-1, width)
    cells.unreadable[fits] = False if unreadable is None else unreadable[kept].reshape(-1, width).any(1)
    return cells


def categories(column: pa.Array, salt: bytes) -> Cells:
    """Read each category as a unit vector of its own, which `salt` and its text alone determine."""
    try:
        coded = text(column).dictionary_encode()
    except pa.ArrowException:
        return _none_readable(column, CATEGORY_WIDTH)
    digests = b"".join(
        hashlib.blake2b(_as_it_looks(name).encode(), digest_size=CATEGORY_WIDTH, key=salt).digest()
        for name in coded.dictionary.to_pylist()
    )
    directions = np.frombuffer(digests, np.uint8).reshape(-1, CATEGORY_WIDTH) - 127.5
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions = np.vstack([directions, np.full(CATEGORY_WIDTH, np.nan)])
    return Cells(directions[coded.indices.fill_null(-1).to_numpy()])


def _as_it_looks(name: str) -> str:
    """Remove the differences that no one can see: how accents are composed, and which spaces part words."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def conform(table: pa.Table, rename: Mapping[str, str], units: Mapping[str, float]) -> pa.Table:
    """Give a vendor's columns the market's names, then multiply them by `units` into the market's units."""
    names = {column_key(theirs): ours for theirs, ours in rename.items()}
    factors = {column_key(name): factor for name, factor in units.items()}
    table = table.rename_columns([names.get(column_key(name), name) for name in table.column_names])
    for index, name in enumerate(table.column_names):
        if (factor := factors.get(column_key(name))) is not None:
            table = table.set_column(index, name, _multiplied(plain(table[index]), factor))
    return table


def _multiplied(column: pa.Array, factor: float) -> pa.Array:
    values, unreadable = numbers(column)
    scaled = pc.multiply(pa.array(values.astype(np.float64), from_pandas=True), factor)
    if unreadable is None or not unreadable.any():
        return scaled
    if not is_text(column.type):
        return column
    return pc.if_else(unreadable, column.cast(pa.string()), scaled.cast(pa.string()))
