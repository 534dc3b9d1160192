"""The ground truth ζ: the expected test score of a model trained on a fresh draw from each vendor."""

import numpy as np
import torch
from joblib import Memory
from sklearn.base import clone
from torch import nn

from benchmarks.paper.settings import Labelled, Setting

TABLE_ROWS, TABLE_DRAWS = 10_000, 10  # The authors' rows. Linear models are cheap enough to average.
IMAGE_ROWS, IMAGE_DRAWS = 5_000, 2
EPOCHS = 4  # The paper trains larger networks for 60 to 100, on four GPUs.
BATCH_ROWS = 64


def performance(setting: Setting, memory: Memory | None = None) -> np.ndarray:
    """Return each vendor's R² or accuracy. `memory` keeps the networks' scores, keyed by their rows."""
    rng, scores = np.random.default_rng(1234), []
    if setting.linear is None:
        accuracy = (memory or Memory()).cache(_network_accuracy)
        for seed in range(IMAGE_DRAWS):
            draws = (vendor(rng, IMAGE_ROWS) for vendor in setting.vendors)
            scores.append([accuracy(rows, setting.held_out, seed, EPOCHS) for rows in draws])
    else:
        model = clone(setting.linear)
        for _ in range(TABLE_DRAWS):
            draws = (vendor(rng, TABLE_ROWS) for vendor in setting.vendors)
            scores.append([model.fit(*rows).score(*setting.held_out) for rows in draws])
    return np.mean(scores, 0)


def _network_accuracy(rows: Labelled, test: Labelled, seed: int, epochs: int) -> float:
    """Train a new network with two convolutions."""
    torch.manual_seed(seed)
    x, y = map(torch.from_numpy, rows)
    network = nn.Sequential(
        *(nn.Conv2d(x.shape[1], 16, 5, 2, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * (x.shape[2] // 4) ** 2, 10)),
    )
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(y)).split(BATCH_ROWS)]
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
        optimiser.step()
        schedule.step()
    with torch.inference_mode():
        guesses = torch.cat([network(part).argmax(1) for part in torch.from_numpy(test.x).split(256)])
    return float((guesses.numpy() == test.y).mean())
