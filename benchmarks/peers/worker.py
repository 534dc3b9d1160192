"""Runs in the peers' environment, and imports nothing of ours. Times are CPU seconds."""

import json
import sys
import time
from functools import partial

import numpy as np


def _rate(update, rows, window):
    for row in rows[:window]:
        update(row)
    start = time.process_time()
    for row in rows[window:]:
        update(row)
    return (len(rows) - window) / (time.process_time() - start)


def frouros(reference, rows, window, bandwidths):
    """Return `MMDStreaming`'s rows a second, on its own kernel: one Gaussian, which is cheaper than five."""
    from frouros.detectors.data_drift import MMDStreaming
    from frouros.utils.kernels import rbf_kernel

    detector = MMDStreaming(window_size=window, kernel=partial(rbf_kernel, sigma=np.median(bandwidths)))
    detector.fit(X=reference)
    return _rate(lambda row: detector.update(value=row), rows, window)


def alibi_detect(reference, rows, window, bandwidths):
    """Return `MMDDriftOnline`'s rows a second. Its thresholds take minutes to set, so stay infinite."""
    import torch

    if not hasattr(torch.jit, "script"):  # Gone from recent torch. It decorates one distance function.
        torch.jit.script = lambda function: function
    from alibi_detect.cd import MMDDriftOnline
    from alibi_detect.cd.pytorch.mmd_online import MMDDriftOnlineTorch

    MMDDriftOnlineTorch._configure_thresholds = lambda self: setattr(self, "thresholds", [np.inf] * window)
    options = {"sigma": bandwidths.astype(np.float32), "device": "cpu", "verbose": False}
    detector = MMDDriftOnline(reference, ert=1_000, window_size=window, backend="pytorch", **options)
    return _rate(detector.predict, rows, window)


def goodpoints_coresets(x, y, bandwidths, levels, seeds):
    """Return, for each level and seed, the seconds that Compress took and the rows it kept of x and of y."""
    from goodpoints.compress import compress_kt

    samples, found = (x.astype(np.float64), y.astype(np.float64)), []
    for level in levels.tolist():
        compress = partial(
            compress_kt, kernel_type=b"gaussian", k_params=2 * bandwidths**2, g=level, num_bins=4
        )
        found.append([])
        for seed in range(seeds):
            start = time.process_time()
            kept = [compress(rows, seed=2 * seed + side).tolist() for side, rows in enumerate(samples)]
            found[-1].append([time.process_time() - start, *kept])
    return found


def goodpoints_features(x, y, bandwidths, sizes, seeds):
    """Return, for each number of random features and seed, the seconds taken and the squared MMD."""
    from goodpoints.ctt import kernel_features

    x, y, found = x.astype(np.float64), y.astype(np.float64), []
    for size in sizes.tolist():
        found.append([])
        for seed in range(seeds):
            start, random, squares = time.process_time(), np.random.default_rng(seed), []
            for bandwidth in bandwidths:
                count = size // len(bandwidths)
                means = kernel_features(x, y, count, lam=2**0.5 * bandwidth, seed=random, bin_size=len(x))
                squares.append(np.square(means[0] - means[1]).sum())
            found[-1].append([time.process_time() - start, float(np.mean(squares))])
    return found


if __name__ == "__main__":
    with np.load(sys.argv[2]) as stored:
        arguments = {name: array if array.ndim else array.item() for name, array in stored.items()}
    print(json.dumps(globals()[sys.argv[1]](**arguments)))
