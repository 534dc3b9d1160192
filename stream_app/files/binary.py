"""Formats that state their own types: Parquet and NumPy arrays."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_app.files.source import BATCH_BYTES, Source
from valuation.encoding.tables import to_arrow
from valuation.errors import InputError

CELL_BYTES = 8  # Dictionary encoding can make a cell far smaller on disk than it is in memory.


class ParquetFile(Source):
    """A Parquet file."""

    def _read(self) -> Iterator[pa.Table]:
        with self.path.open("rb") as stream:
            file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
            self.rows = file.metadata.num_rows
            if not self.rows:
                return
            for batch in file.iter_batches(_batch_rows(file.metadata.row_group(0))):
                yield pa.Table.from_batches([batch])


def _batch_rows(group: pq.RowGroupMetaData) -> int:
    cells = sum(group.column(index).num_values for index in range(group.num_columns))
    size = max(group.total_byte_size, cells * CELL_BYTES, 1)
    return max(1, BATCH_BYTES * group.num_rows // size)


class ArrayFile(Source):
    """A `.npy` file, mapped into memory. Its first axis counts rows, and named fields are columns."""

    def _read(self) -> Iterator[pa.Table]:
        try:
            array = np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise InputError(f"not an array of numbers as `numpy.save` writes one ({error})") from None
        if array.ndim == 0:
            raise InputError("it holds one number, and an array of rows is needed.")
        self.rows = len(array)
        step = max(1, BATCH_BYTES // max(1, array[:1].nbytes))
        for start in range(0, len(array), step):
            block = np.array(array[start : start + step], dtype=array.dtype.newbyteorder("="))
            names = block.dtype.names
            yield pa.table({name: block[name] for name in names}) if names else to_arrow(block)
