"""One stream's baseline, its recent panes, and how far those have moved from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from valuation.explain import median

BASELINE_PANES = 52  # With weekly panes, a year of seasons.
RECENT_PANES = 6
STEADY_SCATTER = 1.6  # A feed is steady if its panes scatter by less than this many times sampling noise.
STEADY_BASELINE, STEADY_RECENT = 8, 3
STEADY_LEVEL = 1e-7  # Nominal: the test is repeated at every pane, and its tail is only approximate.
DRIFTING_BASELINE = 26
DRIFTING_LIMIT = 1.3  # Times the scatter of single panes.
COLUMN_LIMIT = 3.5  # The same, for one trait of one column...
COLUMN_FLOOR = np.array([[0.03], [0.06], [0.05]])  # ...whose scatter counts as at least this.


class Reading(NamedTuple):
    """What one pane says, usually less what the market said."""

    mean: NDArray[np.float32]
    """Of the features."""
    traits: NDArray[np.float32]
    """Of the columns, as in `explain.traits`."""
    noise: float
    """The expected squared error of `mean`, were the rows independent."""


class Move(NamedTuple):
    """Recent panes less the baseline. A score above 1 is more than the baseline's scatter explains."""

    mean: NDArray[np.float32]
    size: float
    """‖mean‖."""
    kappa: float
    """`size` less what noise adds to it."""
    score: float
    traits: NDArray[np.float32]
    limits: NDArray[np.float32]
    """The change in each trait that scores 1."""


class Baseline:
    """What some panes say is normal. It never changes; a track replaces it."""

    def __init__(self, readings: tuple[Reading, ...] = ()):
        self.readings = readings

    def __len__(self) -> int:
        return len(self.readings)

    def plus(self, reading: Reading) -> "Baseline":
        """Return the baseline with one more pane. A steady one stops when full, so a lie cannot creep in."""
        if len(self) == BASELINE_PANES and self.steady:
            return self
        return Baseline((*self.readings, reading)[-BASELINE_PANES:])

    @cached_property
    def _fit(self) -> tuple[NDArray[np.float32], float, float, float, float]:
        """Return the mean, its variance, a pane's variance beyond noise, the scatter, and its dimension."""
        means, noise = np.array([r.mean for r in self.readings]), np.array([r.noise for r in self.readings])
        count, spare = len(self), max(len(self) - 1, 1)
        squares = np.square(means - means.mean(0)).sum(1, dtype=np.float64) * count / spare
        drift = max(float(np.mean(squares - noise)), 0.0)
        weights = 1 / (noise + drift)
        mean = (weights / weights.sum()).astype(np.float32) @ means
        residuals = (means - mean) * np.sqrt(weights, dtype=np.float32)[:, None]
        gram = (residuals @ residuals.T).astype(np.float64)
        trace = max(gram.trace() / spare, 1e-12)
        # Srivastava's unbiased estimate of the sum of the covariance's squared eigenvalues.
        square = (np.square(gram).sum() - gram.trace() ** 2 / spare) / max((spare - 1) * (spare + 2), 1)
        dimension = float(np.clip(trace**2 / max(square, 1e-24), 1, 200))
        return mean, float(1 / weights.sum()), drift, trace, dimension

    @property
    def mean(self) -> NDArray[np.float32]:
        """Of the features."""
        return self._fit[0]

    @cached_property
    def traits(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each trait's usual level and its scatter."""
        traits = np.array([reading.traits for reading in self.readings])
        level, known = median(traits), (~np.isnan(traits)).sum(0)
        return level, np.sqrt(np.nansum(np.square(traits - level), 0) / np.maximum(known - 1, 1))

    @cached_property
    def steady(self) -> bool:
        """Whether panes differ by little more than chance. Too few to tell count as steady."""
        return len(self) < 3 or self._fit[2] <= (STEADY_SCATTER**2 - 1) * np.mean(
            [r.noise for r in self.readings]
        )

    @property
    def needed(self) -> int:
        """The panes that it takes to judge a move."""
        return STEADY_BASELINE if self.steady else DRIFTING_BASELINE

    def move(self, recent: list[Reading]) -> Move:
        """Measure some panes against this baseline."""
        level, its_variance, drift, trace, dimension = self._fit
        weights = 1 / (np.array([reading.noise for reading in recent]) + drift)
        gaps = np.array([reading.mean for reading in recent]) - level
        mean = (weights / weights.sum()).astype(np.float32) @ gaps
        size, chance = float(np.linalg.norm(mean)), max(trace, 1) * (1 / weights.sum() + its_variance)
        if self.steady:
            dimension /= 2  # Large eigenvalues make the tail heavier than the dimension suggests.
            limit = np.sqrt(chance * special.fdtri(dimension, dimension * (len(self) - 1), 1 - STEADY_LEVEL))
        else:
            limit = DRIFTING_LIMIT * np.sqrt(trace * len(recent) / weights.sum())
        usual, scatter = self.traits
        traits = np.array([reading.traits for reading in recent]) - usual
        # One odd pane is a bad batch or a change that reached this stream first. A move lasts.
        lasting = float(np.min(gaps[-2:] @ mean)) / max(size**2 / 2, 1e-30)
        return Move(
            mean,
            size,
            float(np.sqrt(max(size**2 - chance, 0))),
            size / float(limit) * min(max(lasting, 0), 1),
            np.nan_to_num(median(traits)),
            COLUMN_LIMIT * np.maximum(scatter, COLUMN_FLOOR),
        )


@dataclass
class Track:
    """Recent panes join the baseline as they age, unless the stream stands accused."""

    baseline: Baseline = field(default_factory=Baseline)
    recent: list[Reading] = field(default_factory=list)
    accused: bool = False
    alone: bool = False
    """The baseline was taken with no other stream to compare with."""

    @property
    def watched(self) -> bool:
        """Whether the baseline is long enough to judge by."""
        return len(self.baseline) >= self.baseline.needed

    def add(self, reading: Reading) -> None:
        """Take in the next pane."""
        self.recent.append(reading)
        while len(self.recent) > (RECENT_PANES if self.watched else 0):
            oldest = self.recent.pop(0)
            if not self.accused:
                self.baseline = self.baseline.plus(oldest)

    def move(self) -> Move | None:
        """Return how the recent panes have moved, once there are enough of them."""
        panes = STEADY_RECENT if self.baseline.steady and not self.accused else RECENT_PANES
        enough = len(self.recent) >= (STEADY_RECENT if self.baseline.steady else RECENT_PANES)
        return self.baseline.move(self.recent[-panes:]) if self.watched and enough else None
