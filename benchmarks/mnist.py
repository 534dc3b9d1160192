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
from benchmarks.timing import plain_kernel_mean, resident_megabytes, show, use_one_thread
from valuation import FeatureMap, rank

VENDORS = 10
SEEDS = 3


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="for each vendor")
    drawn = digits_with_fashion(np.arange(VENDORS) / VENDORS, parser.parse_args().rows)
    vendors = {f"vendor-{index}": rows for index, rows in enumerate(drawn)}
    use_one_thread()
    rank({"warm-up": drawn[0][:100], "loops": drawn[1][:100]}, frequencies=16, device="cpu")
    before, _ = resident_megabytes()

    seconds, found = [], []
    for seed in range(SEEDS):
        start = time.process_time()
        result = rank(vendors, reference="pooled", seed=seed, device="cpu")
        seconds.append(time.process_time() - start)
        values = {vendor.vendor: vendor.value for vendor in result.vendors}
        found.append([-values[name] for name in vendors])
    memory = resident_megabytes()[1] - before

    features = FeatureMap.calibrate(vendors, device="cpu")
    streams = [features.encoder.encode(rows).rows for rows in drawn]
    start = time.process_time()
    truth = exact_distances(streams, features.calibration.bandwidths)
    exact, ours, errors = time.process_time() - start, np.median(seconds), np.abs(found / truth - 1)
    line = {
        "`rank`, CPU seconds": f"{ours:.2f}",
        "Exact tiled torch": f"{exact:.1f}",
        "Times as fast": f"{exact / ours:.1f}",
        "Error of the values, rms": f"{np.sqrt(np.mean(errors**2)):.1%}",
        "Worst": f"{errors.max():.1%}",
        "Peak MB above the interpreter and input": f"{memory:,.0f}",
    }
    show(list(line), [list(line.values())])


if __name__ == "__main__":
    main()
