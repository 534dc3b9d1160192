"""Read a vendor's file in batches, whatever its format and however it was saved."""

from pathlib import Path

from stream_app.files.binary import ArrayFile, ParquetFile
from stream_app.files.delimited import DelimitedFile
from stream_app.files.jsonlines import JsonLinesFile
from stream_app.files.source import COMPRESSIONS, Conventions, Source, split_name
from stream_app.files.workbook import Workbook
from valuation.errors import InputError

__all__ = ["Source", "open_source"]

_TEXT: dict[str, type[Source]] = {
    ".csv": DelimitedFile,
    ".tsv": DelimitedFile,
    ".txt": DelimitedFile,
    ".jsonl": JsonLinesFile,
    ".ndjson": JsonLinesFile,
    ".json": JsonLinesFile,
}
_READERS = _TEXT | {
    ".parquet": ParquetFile,
    ".pq": ParquetFile,
    ".npy": ArrayFile,
    ".xlsx": Workbook,
    ".xls": Workbook,
    ".ods": Workbook,
}


def open_source(path: Path | str, **conventions: str | None) -> Source:
    """Return the reader for a file, by its extension, or for a folder of images.

    The options are the fields of `Conventions`.
    """
    path = Path(path)
    if path.is_dir():
        from stream_app.files.images import ImageFolder

        return ImageFolder(path)
    if not path.is_file():
        fault = "is not a regular file, and rows are read twice" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}.")
    _, extension, compression = split_name(path)
    readers = _TEXT if compression else _READERS
    if extension not in readers:
        raise InputError(
            f"{path}: cannot tell the format from the name. It should end in one of {', '.join(_READERS)}; "
            f"the text formats may add {', '.join(COMPRESSIONS)}."
        )
    return readers[extension](path, Conventions(**conventions))
