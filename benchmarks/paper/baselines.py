"""The paper's baselines. OpenDataVal pins an old torch, so this script runs in an environment of its own.

It reads an `.npz` file of trials, and prints each method's values and CPU seconds. MMD² is GeomLoss's;
LAVA and the robust volume are OpenDataVal's. The rest are written here from their papers' formulas, as no
library scores whole vendors by them. Every method sees only the leading rows, as most are cubic in time.
"""

import itertools
import json
import sys
import time
from collections import defaultdict

import numpy as np
import torch
from geomloss import SamplesLoss
from opendataval.dataval import LavaEvaluator
from opendataval.dataval.volume.rvs import compute_robust_volumes, compute_x_tilde_and_counts

BANDWIDTHS = (1, 2, 5, 10)
CUBIC_ROWS = 500
LAVA_ROWS = 100  # It transports all vendors' rows at once, and every class to every other.
PERMUTATIONS = 10
COMPONENTS = 32


def mmd_squared(vendors, reference):
    """Tay et al. (2022): minus the biased MMD². GeomLoss returns half of it."""
    loss = SamplesLoss("gaussian", kernel=_authors_kernel, backend="tensorized")
    return [-2 * float(loss(x, reference[0])) for x, _ in vendors]


def _authors_kernel(x, y, **_):
    """Sum four Gaussians. The floor keeps clear of subnormal numbers, which are slow."""
    squares = torch.cdist(x, y) ** 2
    return sum((squares / (-2 * width**2)).clamp(min=-60).exp() for width in BANDWIDTHS)


def lava(vendors, reference):
    """Just et al. (2023): the mean, over a vendor's rows, of their calibrated transport gradients."""
    x, y = (torch.cat([part[:LAVA_ROWS] for part in parts]) for parts in zip(*vendors, strict=True))
    x_valid, y_valid = (part[:CUBIC_ROWS] for part in reference)
    one_hot = torch.eye(int(max(y.max(), y_valid.max())) + 1)
    evaluator = LavaEvaluator(random_state=0).input_data(x, one_hot[y], x_valid, one_hot[y_valid])
    return evaluator.train_data_values().evaluate_data_values().reshape(len(vendors), -1).mean(1)


def davinz(vendors, reference):
    """Wu et al. (2022): −κ·√(rᵀΘ⁻¹r/m) − MMD, with κ set so that the two terms have equal means.

    Θ is the tangent kernel of an untrained network with one hidden layer, and r its residuals.
    """
    width, generator = 256, torch.Generator().manual_seed(0)
    inner = torch.randn(reference[0].shape[1], width, generator=generator) / reference[0].shape[1] ** 0.5
    outer = torch.randn(width, generator=generator) / width**0.5
    terms = []
    for x, y in ((x[:CUBIC_ROWS], y[:CUBIC_ROWS]) for x, y in vendors):
        hidden = (x @ inner).relu()
        slopes = (hidden > 0) * outer
        tangent = (hidden @ hidden.T / width + (x @ x.T / x.shape[1]) * (slopes @ slopes.T)).double()
        targets = y[:, None] if y.is_floating_point() else torch.nn.functional.one_hot(y)
        residuals = (targets - (hidden @ outer)[:, None]).double()
        tangent += 1e-3 * tangent.diagonal().mean() * torch.eye(len(x))  # Repeated rows make it singular.
        terms.append(float((residuals * torch.linalg.solve(tangent, residuals)).sum() / len(x)) ** 0.5)
    distances = np.sqrt(-np.minimum(mmd_squared(vendors, reference), 0))
    return -distances.mean() / np.mean(terms) * np.array(terms) - distances


def cs_shapley(vendors, reference):
    """Schoch et al. (2022), with vendors as the players and a ridge classifier on principal components.

    Within each class, a coalition is worth its accuracy in the class times exp(its accuracy outside it).
    """
    torch.manual_seed(0)
    basis = torch.pca_lowrank(reference[0], min(COMPONENTS, reference[0].shape[1]))[2]
    *players, (x_valid, y_valid) = [
        (torch.nn.functional.pad(x @ basis, (0, 1), value=1).double().numpy(), y.numpy())
        for x, y in [*vendors, reference]
    ]
    classes, size = 1 + max(y.max() for _, y in players), x_valid.shape[1]
    grams = np.array([[x[y == label].T @ x[y == label] for label in range(classes)] for x, y in players])
    sums = np.array([[x[y == label].sum(0) for label in range(classes)] for x, y in players])

    def worth(label, coalition):
        used = np.ones((len(players), classes))
        used[:, label] = np.isin(range(len(players)), coalition)
        gram = np.einsum("vc,vcij->ij", used, grams) + np.eye(size)
        right = (x_valid @ np.linalg.solve(gram, np.einsum("vc,vci->ic", used, sums))).argmax(1) == y_valid
        return (right & (y_valid == label)).mean() * np.exp((right & (y_valid != label)).mean())

    rng, values = np.random.default_rng(0), np.zeros(len(players))
    for label, _ in itertools.product(range(classes), range(PERMUTATIONS)):
        order = rng.permutation(len(players))
        values[order] += np.diff([worth(label, order[:count]) for count in range(len(order) + 1)])
    return values / PERMUTATIONS


def information_gain(vendors, reference):
    """Sim et al. (2020): ½·log det(I + K/σ²) for a Gaussian process with unit length scale and σ² = 0.1."""
    kernels = (torch.exp(-(torch.cdist(x[:CUBIC_ROWS], x[:CUBIC_ROWS]) ** 2) / 2) for x, _ in vendors)
    return [float(torch.logdet(torch.eye(len(kernel)) + kernel.double() / 0.1)) / 2 for kernel in kernels]


def volume(vendors, reference):
    """Xu et al. (2021): the robust volume, in logarithms."""
    cubes = (compute_x_tilde_and_counts(x.double(), 0.1) for x, _ in vendors)
    return [float(compute_robust_volumes(*each).log()) for each in cubes]


def main(path):
    """The file holds `x` and `y` by trial, vendor and row, and `x_trusted` and `y_trusted` by row."""
    stored = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    trusted = stored["x_trusted"], stored["y_trusted"]
    methods = {"MMD²": mmd_squared, "DAVINZ": davinz}
    if stored["y"].is_floating_point():
        methods |= {"information gain": information_gain, "volume": volume}
    else:
        methods |= {"LAVA": lava, "CS-Shapley": cs_shapley}
    results = defaultdict(lambda: defaultdict(list))
    for x, y in zip(stored["x"], stored["y"], strict=True):
        pooled = [part.transpose(0, 1).flatten(0, 1).flip(0)[: len(trusted[1])] for part in (x, y)]
        for name, method in methods.items():
            for reference, rows in {"trusted": trusted, "pooled": pooled}.items():
                start = time.process_time()
                values = method(list(zip(x, y, strict=True)), rows)
                results[name][reference].append(list(map(float, values)))
                results[name]["seconds"].append(time.process_time() - start)
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1])
