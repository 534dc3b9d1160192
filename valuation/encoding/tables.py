"""Every kind of table that a caller may pass, as Arrow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuation.encoding.schema import ARRAY_COLUMN
from valuation.errors import InputError

Table = Any  # A pandas or polars frame, an Arrow table, or an array or tensor with one row per index.


def is_table(candidate: object) -> bool:
    """Tell one table from a collection of tables."""
    return hasattr(candidate, "shape")


def to_arrow(table: Table) -> pa.Table:
    """Convert a table. An array of any shape becomes one vector column, without a copy where possible."""
    if isinstance(table, pa.Table):
        return table
    if hasattr(table, "iloc"):
        return _from_pandas(table.to_frame() if table.ndim == 1 else table)
    if hasattr(table, "__arrow_c_stream__"):
        return pa.table(table)
    if not is_table(table):
        raise InputError(
            f"expected a pandas or polars frame, an Arrow table, an array or a tensor, "
            f"but got {type(table).__name__}"
        )
    return _from_array(table)


def _from_pandas(frame: Any) -> pa.Table:
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Mixed cells: the encoder judges each by its text.
            columns.append(pa.array(column.astype("string"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _from_array(array: Any) -> pa.Table:
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() and array.element_size() < 4 else array
    array = np.asarray(array)
    width = math.prod(array.shape[1:])
    if array.ndim == 0 or width == 0 or array.dtype.kind not in "biufU":
        raise InputError(
            f"an array must hold rows of numbers, but this one has shape {array.shape} and type "
            f"{array.dtype}; pass mixed columns as a data frame"
        )
    cells = pa.array(np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1))
    return pa.table([pa.FixedSizeListArray.from_arrays(cells, width)], names=[ARRAY_COLUMN])


def is_array(table: pa.Table) -> bool:
    """Tell whether a table is a converted array."""
    only = table.field(0) if table.num_columns == 1 else None
    return only is not None and only.name == ARRAY_COLUMN and pa.types.is_fixed_size_list(only.type)


def name_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Give an array these column names by position, if it has as many. Other tables pass unchanged."""
    if not is_array(table) or ARRAY_COLUMN in names or table.schema.types[0].list_size != len(names):
        return table
    return pa.table([pc.list_element(table[0], index) for index in range(len(names))], names=list(names))
