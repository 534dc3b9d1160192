"""How well each method's values follow test performance: the paper's tables 1 to 11."""

import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Memory

import valuation
from benchmarks.paper.settings import Labelled, Setting
from valuation.conditional import conditional_values

TRIALS = 5  # As in the paper.
BASELINE_ROWS = 1_000  # The authors' own MMD works in batches of about this size.
BASELINES = Path(__file__).with_name("baselines.py")
AUTHORS_KERNEL = {"bandwidths": [1, 2, 5, 10], "scale": False}

Market = Mapping[str, Labelled]
Method = Callable[[Market, Setting, int], dict[str, list[float]]]
Values = dict[str, list]
"""Under each reference, and under "seconds", one entry for each trial."""


def fold(tables: Mapping, features: valuation.FeatureMap) -> dict[str, valuation.Sketch]:
    sketches = {name: valuation.Sketch(features) for name in tables}
    for name, table in tables.items():
        sketches[name].update(table)
    return sketches


def by_name(result: valuation.Valuation) -> list:
    return sorted(result.vendors, key=lambda entry: entry.vendor)


def value(market: Market, setting: Setting, seed: int, **kernel) -> dict[str, list[float]]:
    """Labels play no part, as in the paper. Only `trusted` sees the held-out rows, even in calibration."""
    rows = {name: each.x for name, each in market.items()}
    features = valuation.FeatureMap.calibrate(rows, seed=seed, **kernel)
    sketches = fold({**rows, "trusted": setting.held_out.x}, features)
    trusted = sketches.pop("trusted")
    alone = by_name(valuation.appraise(sketches, policy=valuation.Policy(reference="core")))
    return {
        "trusted": [entry.value for entry in by_name(valuation.appraise(sketches, trusted))],
        "core": [entry.value for entry in alone],
        "pooled": [entry.values["pooled"] for entry in alone],
    }


def _conditional(market: Market, setting: Setting, seed: int, **options) -> dict[str, list[float]]:
    """The paper has no conditional value without a trusted sample under the Huber model."""
    tables = {name: each.table() for name, each in market.items()}
    # The learner reads rows, not features, so a few frequencies and a small sample will do.
    samples = {name: table[:200] for name, table in tables.items()}
    features = valuation.FeatureMap.calibrate(samples, label="y", seed=seed, frequencies=16)
    sketches = fold({**tables, "trusted": setting.held_out.table()}, features)
    references = {"trusted": sketches.pop("trusted")} | ({} if setting.huber else {"pooled": None})
    return {
        name: list(conditional_values(sketches, reference, **options).values())
        for name, reference in references.items()
    }


def methods(setting: Setting) -> dict[str, Method]:
    """Return this project's defaults and, under the Huber model, the authors' choices beside them."""
    found: dict[str, Method] = {"value": value, "conditional": _conditional}
    if setting.huber:
        found["value, authors' kernel"] = partial(value, **AUTHORS_KERNEL)
    if setting.linear is not None:  # The authors value with the kind of model that they test with.
        found["conditional, linear"] = partial(_conditional, learner=setting.linear)
        found["conditional, linear, unpaired"] = partial(_conditional, learner=setting.linear, paired=False)
    return found


def ours(setting: Setting, method: Method, trials: int = TRIALS) -> Values:
    """Return one of this project's kinds of value, for fresh vendors and a fresh seed in each trial."""
    results = defaultdict(list)
    for seed in range(trials):
        market = setting.draw(np.random.default_rng(seed))
        start = time.process_time()
        for reference, values in method(market, setting, seed).items():
            results[reference].append(values)
        results["seconds"].append(time.process_time() - start)
    return dict(results)


def baselines(setting: Setting, python: str, memory: Memory, trials: int = TRIALS) -> dict[str, Values]:
    """Run the baselines on the leading rows of the same draws, with the interpreter that has them."""
    markets = (setting.draw(np.random.default_rng(seed)).values() for seed in range(trials))
    heads = [[each.take(np.arange(BASELINE_ROWS)) for each in market] for market in markets]
    trusted = setting.held_out.take(slice(BASELINE_ROWS))
    arrays = {
        "x": np.array(
            [[each.x.reshape(BASELINE_ROWS, -1) for each in market] for market in heads], np.float32
        ),
        "y": np.array([[each.y for each in market] for market in heads]),
        "x_trusted": trusted.x.reshape(len(trusted.x), -1).astype(np.float32),
        "y_trusted": trusted.y,
    }
    return memory.cache(_run)(python, BASELINES.read_text(encoding="utf-8"), arrays)


def _run(python: str, script: str, arrays: dict[str, np.ndarray]) -> dict[str, Values]:
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "trials.npz"), **arrays)
        done = subprocess.run([python, "-c", script, path], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the baselines failed:\n{done.stderr[-2_000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def pearson(trials: list[list[float]], truth: np.ndarray) -> tuple[float, float]:
    """Return the mean correlation over trials, and its standard error."""
    each = np.corrcoef(trials, truth)[-1, :-1]
    return float(each.mean()), float(each.std(ddof=1) / len(each) ** 0.5)
