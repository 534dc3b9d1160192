"""What the speed benchmarks share: clocks, tables and rows."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import torch

FREQUENCIES = 1_024


def race(
    runs: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Return each run's median seconds. They take turns, so a busy machine slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            start = clock()
            run()
            seconds[name].append(clock() - start)
    return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}  # The first warms up.


def show(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a line at a time."""
    print()
    for line in (header, ["---"] * len(header)):
        print("|", " | ".join(line), "|")
    for cells in lines:
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def normal_rows(length: int, width: int, seed: int = 0) -> np.ndarray:
    """Draw standard normal float32 rows."""
    return np.random.default_rng(seed).standard_normal((length, width), np.float32)


def plain_fold(rows: torch.Tensor, weights: torch.Tensor, groups: torch.Tensor, sums: torch.Tensor) -> None:
    """Add rows to their groups' sums as one would in plain float32 torch. `weights` is (columns, F)."""
    phases = rows @ weights
    features = torch.cat([phases.cos(), phases.sin()], 1)
    for index in groups:
        sums.index_add_(0, index, features)


def usual_groups(length: int) -> tuple[np.ndarray, int]:
    """Return a fold, a cell and a pane for each row, as a sketch would deal them, and how many there are."""
    numbers, cells = np.arange(length), np.random.default_rng(0).integers(64, size=length)
    groups = np.stack([numbers % 32, 32 + cells, 96 + numbers // 500]).astype(np.int32)
    return groups, int(groups.max()) + 1
