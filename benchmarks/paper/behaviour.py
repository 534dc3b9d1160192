"""How values settle as rows arrive (appendix C.3.1), and what a lie does to them (section 6.2)."""

from collections.abc import Sequence

import numpy as np

import valuation
from benchmarks.paper.correlation import by_name, fold
from benchmarks.paper.settings import Setting, with_noise

SIZES = (50, 100, 200, 400, 800, 1_600, 3_200)
LIMIT_ROWS = 10_000  # The paper takes a sample of this size for the distribution itself.
LIE_VARIANCE = 0.2
REFERENCES = ("trusted", "pooled", "core")


def _market(setting: Setting, rng: np.random.Generator, seed: int):
    rows = {name: each.x for name, each in setting.draw(rng, 400).items()}
    features = valuation.FeatureMap.calibrate(rows, seed=seed)
    return features, fold({"": setting.held_out.x}, features)[""]


def convergence(setting: Setting, trials: int, sizes: Sequence[int] = SIZES) -> dict[str, np.ndarray]:
    """Return the ℓ₂ error, ℓ∞ error and inverted pairs of `value` and `estimate`, by trial and size."""
    errors: dict[str, list] = {"value": [], "estimate": []}
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        features, trusted = _market(setting, rng, seed)
        looks = []
        for rows in (LIMIT_ROWS, *sizes):
            draws = {name: each.x for name, each in setting.draw(rng, rows).items()}
            looks.append(by_name(valuation.appraise(fold(draws, features), trusted)))
        for figure, found in errors.items():
            limit, *seen = (np.array([getattr(entry, figure) for entry in look]) for look in looks)
            found.append([_errors(values, limit) for values in seen])
    return {figure: np.array(found) for figure, found in errors.items()}


def _errors(values: np.ndarray, limit: np.ndarray) -> tuple[float, float, int]:
    inverted = (limit[:, None] > limit) & (values[:, None] <= values)
    return np.linalg.norm(values - limit), np.abs(values - limit).max(), inverted.sum()


def incentive(setting: Setting, trials: int) -> np.ndarray:
    """Return each value's change when one vendor adds noise, by trial, liar, reference and vendor."""
    changes = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        features, trusted = _market(setting, rng, seed)
        draws = setting.draw(rng)
        honest = fold({name: each.x for name, each in draws.items()}, features)
        lies = fold({name: with_noise(each, LIE_VARIANCE, rng).x for name, each in draws.items()}, features)
        before = _values(honest, trusted)
        changes.append([_values(honest | {liar: lies[liar]}, trusted) - before for liar in honest])
    return np.array(changes)


def _values(sketches: dict[str, valuation.Sketch], trusted: valuation.Sketch) -> np.ndarray:
    entries = by_name(valuation.appraise(sketches, trusted))
    return np.array([[entry.values[reference] for entry in entries] for reference in REFERENCES])
