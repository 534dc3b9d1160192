"""The paper's markets: what each vendor draws its rows from, and the rows held out from all of them."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from benchmarks import data

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
IMAGE_ROWS = 2_500  # For each vendor. The paper has 5,000 or 10,000.
HELD_OUT_DIGITS = 5_000
HELD_OUT_PHOTOS = 1_000  # Of the 4,000 in the data folder.


class Labelled(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def take(self, index) -> "Labelled":
        return Labelled(self.x[index], self.y[index])

    def draw(self, rng: np.random.Generator, rows: int) -> "Labelled":
        return self.take(rng.integers(len(self.y), size=rows))

    def table(self) -> pa.Table:
        cells = pa.array(self.x.reshape(-1))
        return pa.table({"x": pa.FixedSizeListArray.from_arrays(cells, self.x[0].size), "y": self.y})


Vendor = Callable[[np.random.Generator, int], Labelled]


@dataclass(frozen=True)
class Setting:
    """`held_out` is both the trusted sample and the test set, as in the authors' code."""

    vendors: list[Vendor]
    rows: int
    held_out: Labelled
    linear: BaseEstimator | None = None
    """The model that is tested on a table. Images get a network."""
    huber: bool = True

    def draw(self, rng: np.random.Generator, rows: int | None = None) -> dict[str, Labelled]:
        return {f"v{index}": vendor(rng, rows or self.rows) for index, vendor in enumerate(self.vendors)}


def _mixed(good: Labelled, junk: Labelled, share: float, rng: np.random.Generator, rows: int) -> Labelled:
    drawn, spoilt = good.draw(rng, rows), rng.random(rows) < share
    drawn.x[spoilt], drawn.y[spoilt] = junk.draw(rng, spoilt.sum())
    return drawn


def _huber(good: Labelled, junk: Labelled, shares: np.ndarray) -> list[Vendor]:
    return [partial(_mixed, good, junk, share) for share in shares]


def _unlabelled(x: np.ndarray, classes: int) -> Labelled:
    """Give rows of Q labels at random, as the authors do."""
    return Labelled(x.astype(np.float32), np.random.default_rng(0).integers(classes, size=len(x)))


def _split(rows: Labelled) -> list[Labelled]:
    return [
        rows.take(part) for part in train_test_split(range(len(rows.y)), test_size=0.33, random_state=1234)
    ]


def _regression(pair: str, vendors: int, rows: int) -> Setting:
    good, junk = (
        Labelled(data.paper_features(name), data.matrix(f"paper_features/{name}-labels.csv.gz")[:, 0])
        for name in data.PAIRS[pair]
    )
    pool, held_out = _split(good)
    # The authors' code has these shares. Their text has ten times as much, which is easier.
    return Setting(
        _huber(pool, junk, np.arange(vendors) / (10 * vendors)), rows, held_out, LinearRegression()
    )


def _credit() -> Setting:
    cards = data.matrix("credit_card/card_transdata_50k.csv.gz")
    fraud = cards[:, -1] == 1
    cards = np.concatenate([cards[fraud], cards[~fraud][: fraud.sum()]])
    pool, held_out = _split(Labelled(scale(cards[:, :-1]).astype(np.float32), cards[:, -1].astype(int)))
    wide = scale(data.matrix("credit_card/creditcard_ulb_sample.csv.gz")[:, :-1])
    junk = _unlabelled(PCA(7, random_state=0).fit_transform(wide), 2)
    return Setting(_huber(pool, junk, np.arange(5) / 20), 5_000, held_out, LogisticRegression())


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels.reshape(-1, 1, 28, 28).astype(np.float32) / 127.5 - 1


def _mnist() -> list[Labelled]:
    files = (data.images(f"mnist/mnist_{name}.npz") for name in ("train_30k", "test"))
    pool, test = (Labelled(_grey(x), y.astype(int)) for x, y in files)
    return [pool, test.take(slice(HELD_OUT_DIGITS))]


def _cifar(name: str) -> Labelled:
    x, y = data.images(f"{name}/{name}_train_4k.npz")
    x = (x - x.mean((0, 1, 2))) / x.std((0, 1, 2))
    return Labelled(np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32), y.astype(int))


def _cifar10() -> list[Labelled]:
    photos = _cifar("cifar10")
    return [photos.take(slice(HELD_OUT_PHOTOS, None)), photos.take(slice(HELD_OUT_PHOTOS))]


def digits_and_fashion(vendors: int = 10) -> Setting:
    pool, held_out = _mnist()
    stored = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())
    junk = _unlabelled(_grey(np.frombuffer(stored, np.uint8, offset=16)), 10)
    return Setting(_huber(pool, junk, np.arange(vendors) / vendors), IMAGE_ROWS, held_out)


def _photos() -> Setting:
    pool, held_out = _cifar10()
    junk = _unlabelled(_cifar("cifar100").x, 10)
    return Setting(_huber(pool, junk, np.arange(5) / 5), IMAGE_ROWS, held_out)


def with_noise(rows: Labelled, variance: float, rng: np.random.Generator) -> Labelled:
    return Labelled(rows.x + variance**0.5 * rng.standard_normal(rows.x.shape, np.float32), rows.y)


def _noise() -> Setting:
    pool, held_out = _mnist()

    def noisy(variance: float, rng: np.random.Generator, rows: int) -> Labelled:
        return with_noise(pool.draw(rng, rows), variance, rng)

    return Setting([partial(noisy, 0.02 * step) for step in range(10)], IMAGE_ROWS, held_out, huber=False)


def _imbalance() -> Setting:
    pool, held_out = _mnist()
    vendors = [pool.take(pool.y <= last).draw for last in range(10)]
    return Setting(vendors, IMAGE_ROWS, held_out, huber=False)


def _interpolation(load: Callable[[], list[Labelled]]) -> Setting:
    pool, held_out = load()
    vendors = [partial(_mixed, pool, pool.take(pool.y <= 2 * step), 0.5) for step in range(1, 6)]
    return Setting(vendors, IMAGE_ROWS, held_out, huber=False)


SETTINGS: dict[str, Callable[[], Setting]] = {
    "CaliH": partial(_regression, "CaliH", 10, 2_000),
    "Census15": partial(_regression, "Census15", 5, 4_000),
    "Credit7": _credit,
    "MNIST": digits_and_fashion,
    "CIFAR-10": _photos,
    "noise": _noise,
    "imbalance": _imbalance,
    "MNIST-interpolated": partial(_interpolation, _mnist),
    "CIFAR-interpolated": partial(_interpolation, _cifar10),
}
