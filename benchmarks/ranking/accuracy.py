"""How far is the sketch from exact mode?"""

import numpy as np

from benchmarks.ranking.worlds import GOOD, spoilt, world
from valuation import rank


def relative_error(name: str, seeds: int) -> float:
    """Return the rms relative error of five vendors' values, over draws of the default frequencies."""
    source, rng = world(name), np.random.default_rng(0)
    vendors = {f"v{index}": source.draw(rng, spoilt(index / 5), 1_000) for index in range(5)}
    trusted = source.draw(rng, GOOD, 1_000)

    def values(seed: int, exact: bool = False) -> np.ndarray:
        result = rank(vendors, trusted=trusted, features=source.features(seed), exact=exact)
        return np.array([result[vendor].value for vendor in vendors])

    errors = np.array([values(seed) for seed in range(seeds)]) / values(0, exact=True) - 1
    return float(np.sqrt(np.square(errors).mean()))
