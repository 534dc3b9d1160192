"""The paper's largest MNIST job: ten vendors, each with a tenth more Fashion-MNIST, against their pool.

`valuation.rank` is timed whole, with calibration, margins and every reference. Exact tiled torch is given
the encoded rows and the bandwidths, and computes each pair of rows once, in float32.
"""

import argparse
import gzip
import time
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from benchmarks import data
from benchmarks.paper.settings import FASHION
from benchmarks.timing import FREQUENCIES, plain_kernel_mean, resident_megabytes, show, use_one_thread
from valuation import FeatureMap, rank

VENDORS = 10
SEEDS = 10
SIZES = (FREQUENCIES, 4 * FREQUENCIES)  # Ascending, as the peak of memory never falls.


def digits_with_fashion(shares: Sequence[float], rows: int) -> list[np.ndarray]:
    """Draw uint8 images of 784 pixels for each share of Fashion-MNIST."""
    digits = data.images("mnist/mnist_train_30k.npz")[0].reshape(-1, 784)
    stored = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())
    clothes, random = np.frombuffer(stored, np.uint8, offset=16).reshape(-1, 784), np.random.default_rng(0)
    return [data.huber(random, digits, clothes, share, rows) for share in shares]


def exact_distances(streams: Sequence[np.ndarray], bandwidths: Sequence[float]) -> np.ndarray:
    """Return the MMD from each of some streams of equal length to their pool."""
    gram = np.empty((len(streams), len(streams)))
    for row, column in combinations_with_replacement(range(len(streams)), 2):
        gram[row, column] = gram[column, row] = plain_kernel_mean(streams[row], streams[column], bandwidths)
    return np.sqrt(gram.diagonal() - 2 * gram.mean(1) + gram.mean())


def ranked(vendors: dict[str, np.ndarray], frequencies: int) -> tuple[float, np.ndarray]:
    """Return the median CPU seconds of `rank`, and each seed's distances."""
    seconds, found = [], []
    for seed in range(SEEDS):
        start = time.process_time()
        result = rank(vendors, reference="pooled", frequencies=frequencies, seed=seed, device="cpu")
        seconds.append(time.process_time() - start)
        values = {vendor.vendor: vendor.value for vendor in result.vendors}
        found.append([-values[name] for name in vendors])
    return float(np.median(seconds)), np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="for each vendor")
    drawn = digits_with_fashion(np.arange(VENDORS) / VENDORS, parser.parse_args().rows)
    vendors = {f"vendor-{index}": rows for index, rows in enumerate(drawn)}
    use_one_thread()
    rank({"warm-up": drawn[0][:100], "loops": drawn[1][:100]}, frequencies=16, device="cpu")
    before, _ = resident_megabytes()
    runs = [(size, *ranked(vendors, size), resident_megabytes()[1] - before) for size in SIZES]

    features = FeatureMap.calibrate(vendors, device="cpu")
    streams = [features.encoder.encode(rows).rows for rows in drawn]
    start = time.process_time()
    truth = exact_distances(streams, features.calibration.bandwidths)
    exact = time.process_time() - start
    print(f"Exact tiled torch takes {exact:.1f} CPU seconds.")

    def line(size: int, seconds: float, found: np.ndarray, memory: float) -> list[str]:
        errors = np.abs(found / truth - 1)
        accuracy = f"{np.sqrt(np.mean(errors**2)):.1%}", f"{errors.max():.1%}"
        return [f"{size:,}", f"{seconds:.2f}", f"{exact / seconds:.0f}", *accuracy, f"{memory:,.0f}"]

    header = ["Frequencies", "`rank`, CPU seconds", "Times as fast", "Error, rms", "Worst"]
    show([*header, "Peak MB above the interpreter and input"], (line(*run) for run in runs))


if __name__ == "__main__":
    main()
