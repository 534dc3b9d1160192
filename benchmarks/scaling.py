"""Time and memory of one stream of 22 columns, after some rows and after ten times as many."""

import argparse
import time
from collections.abc import Iterator

from benchmarks.timing import FREQUENCIES, normal_rows, resident_megabytes, show, use_one_thread
from valuation import FeatureMap, Sketch

BATCH_ROWS, COLUMNS = 10_000, 22


def grow(rows: int) -> Iterator[tuple]:
    """Every batch is new, and drawing it is not timed."""
    features = FeatureMap.calibrate(normal_rows(2_000, COLUMNS), frequencies=FREQUENCIES, device="cpu")
    Sketch(features).update(normal_rows(BATCH_ROWS, COLUMNS))  # Loads the compiled loops.
    sketch, seconds = Sketch(features), 0.0
    for goal in (rows, 10 * rows):
        while sketch.count < goal:
            batch = normal_rows(BATCH_ROWS, COLUMNS, seed=sketch.count)
            start = time.process_time()
            sketch.update(batch)
            seconds += time.process_time() - start
        state = len(sketch.to_bytes()) / 1e6
        yield f"{sketch.count:,}", f"{seconds:.2f}", f"{resident_megabytes()[1]:,.0f}", f"{state:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    use_one_thread()
    show(["Rows", "CPU seconds", "Peak MB of the process", "MB of state"], grow(parser.parse_args().rows))


if __name__ == "__main__":
    main()
