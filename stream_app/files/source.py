"""What every file format offers: its rows in batches, and a sample drawn across all of them."""

import codecs
import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from stream_app.files.draw import Draw
from valuation.errors import InputError
from valuation.messages import Rejection

BATCH_BYTES = 8 << 20  # Large enough to hide the cost of a call, and small beside any machine's memory.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
EXAMPLE_LENGTH = 60  # Enough of a line to search for it.

log = logging.getLogger("stream_app.files")


@dataclass(frozen=True)
class Conventions:
    """What the user says of a file. Each applies only where the file itself leaves the question open."""

    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise InputError(f"--dates is dmy (day first) or mdy (month first), not {self.dates!r}.")
        try:
            "".encode(self.codec)
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown. Try cp1252 or utf-16.") from None

    @property
    def codec(self) -> str:
        """The encoding's canonical name."""
        return codecs.lookup(self.encoding or "utf-8").name


def split_name(path: Path) -> tuple[str, str, str | None]:
    """Return a file's vendor, format extension and compression: `v1.2.csv.gz` is `v1.2`, `.csv`, `gzip`."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    inner = path.with_suffix("") if compression else path
    return inner.stem, inner.suffix.lower(), compression


def excerpt(text: str) -> str:
    """Quote the start of a cell or a line."""
    return repr(text[:EXAMPLE_LENGTH] + "..." * (len(text) > EXAMPLE_LENGTH))


class Source:
    """A vendor's rows. Each call of `batches`, and each iteration, reads them from the start."""

    def __init__(self, path: Path | str, conventions: Conventions | None = None) -> None:
        self.path = Path(path)
        self.conventions = conventions or Conventions()
        self.vendor = self.path.resolve().name if self.path.is_dir() else split_name(self.path)[0]
        self.rows: int | None = None
        """Known from the start where the format states it, and otherwise after one pass."""
        self.unreadable = 0
        """The lines of the latest pass that could not be made into rows."""
        self.unreadable_example = ""
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[pa.Table]:
        return self.batches()

    def batches(self) -> Iterator[pa.Table]:
        """Yield the rows in file order. No batch is empty."""
        rows = self.unreadable = 0
        try:
            for table in self._read():
                if table.num_rows:
                    rows += table.num_rows
                    yield table
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self.conventions.codec} text. Save it as UTF-8, or name its encoding: "
                "Excel's are --encoding cp1252 for CSV and --encoding utf-16 for Unicode text."
            ) from None
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"cannot read {self.path}: {str(error).splitlines()[0]}") from None
        self.rows = rows
        if self.unreadable:
            self.warn(f"left out {self.unreadable:,} unreadable line(s). First: {self.unreadable_example}")

    def sample(self, rows: int, seed: int = 0) -> pa.Table:
        """Draw up to `rows` rows evenly from the whole file, and return them in file order."""
        draw = Draw(rows, seed)
        for table in self.batches():
            draw.offer(table)
        return draw.table

    @property
    def rejections(self) -> list[Rejection]:
        """The unreadable lines, as a valuation reports them."""
        if not self.unreadable:
            return []
        return [Rejection(reason="unreadable_line", count=self.unreadable, example=self.unreadable_example)]

    def warn(self, text: str) -> None:
        """Tell the user something about the file, once however often it is read."""
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s: %s", self.path, text)

    def _read(self) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _skip(self, why: str) -> None:
        if not self.unreadable:
            self.unreadable_example = why
        self.unreadable += 1

    def _open(self) -> pa.NativeFile:
        return pa.input_stream(self.path.open("rb"), compression=split_name(self.path)[2])

    def _open_text(self) -> io.TextIOWrapper:
        codec = self._codec
        return io.TextIOWrapper(self._open(), "utf-8-sig" if codec == "utf-8" else codec, newline="")

    @cached_property
    def _codec(self) -> str:
        """The stated encoding, unless the whole file is UTF-8: one command reads many vendors' files."""
        stated = self.conventions.codec
        if stated == "utf-8":
            return stated
        try:
            with io.TextIOWrapper(self._open(), "utf-8") as text:
                wide = any("\0" in block for block in iter(lambda: text.read(BATCH_BYTES), ""))
        except UnicodeError:
            return stated
        return stated if wide else "utf-8"
