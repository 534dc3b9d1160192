"""How fast each file format is read, beside pandas, and the memory that reading takes as files grow.

Each reading runs in a process of its own, on one thread, and is timed by CPU time.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from stream_app.files import open_source
from valuation.encoding.cells import numbers, plain

BLOCK_ROWS = 50_000
PANDAS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "plain.csv": pd.read_csv,
    "decimal-comma.csv": lambda path: pd.read_csv(path, sep=";", decimal=","),
    "table.parquet": pd.read_parquet,
    "lines.jsonl": lambda path: pd.read_json(path, lines=True),
}


def write(path: Path, blocks: int) -> None:
    """Write blocks of 20 columns of decimals and 2 of whole numbers."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(50, 20, (BLOCK_ROWS, 20)).round(4)).add_prefix("x")
    frame[["a", "b"]] = random.integers(0, 100, (BLOCK_ROWS, 2))
    if path.suffix == ".parquet":
        pa.parquet.write_table(pa.concat_tables([pa.table(frame)] * blocks), path, row_group_size=BLOCK_ROWS)
        return
    if path.suffix == ".jsonl":
        header, body = "", frame.to_json(orient="records", lines=True)
    else:
        style = {"sep": ";", "decimal": ","} if "comma" in path.name else {}
        header, body = (
            frame[:0].to_csv(index=False, **style),
            frame.to_csv(index=False, header=False, **style),
        )
    with path.open("w") as file:
        file.writelines([header, *[body] * blocks])


def read_as_numbers(path: Path) -> int:
    rows = 0
    for table in open_source(path):
        assert all(numbers(plain(column)).unreadable is None for column in table.columns)
        rows += len(table)
    return rows


def measure(path: Path, ours: bool) -> tuple[float, float]:
    """Return rows a CPU second, and the process's peak memory in MB."""
    pa.set_cpu_count(1)
    start = time.process_time()
    rows = read_as_numbers(path) if ours else len(PANDAS[path.name](path))
    rate = rows / (time.process_time() - start)
    return rate, int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 2_000_000])
    sizes = parser.parse_args().rows
    print("| File | Rows | MB on disk | Rows/s | Peak MB | pandas rows/s | pandas peak MB |")
    print("| --- |" + " ---: |" * 6)
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, None, (), 1) as pool,
    ):
        for name in PANDAS:
            for rows in sizes:
                write(path := Path(folder, name), rows // BLOCK_ROWS)
                figures = [rows, path.stat().st_size / 2**20, *pool.apply(measure, (path, True))]
                figures += pool.apply(measure, (path, False)) if rows == sizes[0] else []
                cells = [name, *(f"{figure:,.0f}" for figure in figures), "", ""][:7]
                print(f"| {' | '.join(cells)} |", flush=True)
                path.unlink()


if __name__ == "__main__":
    main()
