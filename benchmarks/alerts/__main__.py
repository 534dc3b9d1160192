"""Print the study's tables. Name parts to run only those."""

import sys

import torch

from benchmarks.alerts import stations, steady
from benchmarks.timing import show

RUNS = 100
SEEDS = range(3_000, 3_000 + RUNS)  # None of these was used to set a threshold.


def still() -> None:
    trials = (steady.noise_caught, steady.honest_accused, steady.shift_understood, steady.copier_named)
    lines = ((name, *(sum(trial(name, seed) for seed in SEEDS) for trial in trials)) for name in steady.NAMES)
    show([f"Runs of {RUNS}", "Noise caught", "Honest accused", "Shift understood", "Copier named"], lines)


def drifting() -> None:
    for seed in (0, 1, 2):
        market = stations.Stations(seed)
        raised = [vendor for _, vendor in market.history[1]]
        print(
            f"\nSeed {seed}: {len(list(filter(None, raised)))} misreports, {raised.count(None)} market shifts"
        )
        plan = [
            ("halves particulates", stations.DATES),
            *((lie, stations.OTHER_DATES) for lie in stations.LIES),
        ]
        tried = ((lie, dates, market.tries(lie, dates)) for lie, dates in plan)
        lines = (
            (lie, dates[0], n["tries"], n["flagged"], n["named"], f"{n['weeks'] / max(n['flagged'], 1):.1f}")
            for lie, dates, n in tried
        )
        show(["Lie", "First date, week", "Tries", "Flagged", "With its columns named", "Mean weeks"], lines)


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (still, drifting)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
