"""Vendors whose true order is known: shuffled labels, off-topic news and off-topic photographs."""

import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

import valuation
from benchmarks import data
from stream_app.pretrained import DEFAULT_IMAGE_MODEL, DEFAULT_TEXT_MODEL, embed

SHUFFLED = (0.0, 0.1, 0.2, 0.3, 0.4)
OFF_TOPIC = (0.0, 0.25, 0.5, 0.75, 1.0)
TRUSTED = "trusted"

Tables = dict[str, pa.Table]
"""Each vendor's rows in their true order, named by their share of bad rows, and then the trusted rows."""


def labelled_sets() -> dict[str, tuple[pa.Table, str]]:
    """Return tables of several widths, each with its label: a price, a flag and a digit."""
    pixels, digits = data.images("mnist/mnist_train_30k.npz")
    vectors = pa.FixedSizeListArray.from_arrays(pixels.reshape(-1), pixels[0].size)
    return {
        "California housing": (data.table("california_housing/housing.csv.gz"), "median_house_value"),
        "Credit7": (data.table("credit_card/card_transdata_50k.csv.gz"), "fraud"),
        "MNIST": (pa.table({"pixels": vectors, "digit": digits}), "digit"),
    }


def shuffled_labels(table: pa.Table, label: str, rows: int, seed: int, same_rows: bool = True) -> Tables:
    """Shuffle a share of each vendor's labels among themselves. Vendors hold one sample, or each its own."""
    rng = np.random.default_rng(seed)
    table = table.take(rng.permutation(len(table)))
    pool, tables = pa.concat_tables([table[:rows], table[2 * rows :]]), {}
    for share in SHUFFLED:
        own = pool[:rows] if same_rows else pool.take(rng.integers(len(pool), size=rows))
        order, chosen = np.arange(rows), rng.choice(rows, round(share * rows), replace=False)
        order[chosen] = rng.permutation(chosen)
        labels = own[label].take(order)
        tables[f"{share:.0%}"] = own.set_column(table.column_names.index(label), label, labels)
    return tables | {TRUSTED: table[rows : 2 * rows]}


def _dealt(
    good: pa.Table, junk: pa.Table, shares: Sequence[float], rows: int, trusted: int, seed: int
) -> Tables:
    """Deal rows out so that no two vendors share one. Every seed deals the same rows, embedded once."""
    rng = np.random.default_rng(seed)
    bad = np.round(np.multiply(shares, rows)).astype(int)
    goods, junks = (
        np.split(rng.permutation(sum(sizes)), np.cumsum(sizes)[:-1])
        for sizes in ([trusted, *(rows - bad)], bad)
    )
    tables = {
        f"{share:.0%}": pa.concat_tables([good.take(ours), junk.take(theirs)]).take(rng.permutation(rows))
        for share, ours, theirs in zip(shares, goods[1:], junks, strict=True)
    }
    return tables | {TRUSTED: good.take(goods[0])}


def news(rows: int, trusted: int, shares: Sequence[float] = OFF_TOPIC, seed: int = 0) -> Tables:
    """The buyer wants business news. The rest is world news, sport and science."""
    stories = data.table("ag_news/ag_news_test.csv.gz")
    texts = pa.table({"text": pc.binary_join_element_wise(stories["title"], stories["description"], ". ")})
    wanted = pc.equal(stories["class_index"], 3)
    return _dealt(texts.filter(wanted), texts.filter(pc.invert(wanted)), shares, rows, trusted, seed)


def photos(rows: int, trusted: int, shares: Sequence[float] = OFF_TOPIC, seed: int = 0) -> Tables:
    """The buyer wants CIFAR-10. The rest is CIFAR-100. Each cell is a PNG file."""
    good, junk = (data.images(f"{name}/{name}_train_4k.npz")[0] for name in ("cifar10", "cifar100"))
    files = (pa.table({"image": list(map(_png, pixels))}) for pixels in (good, junk))
    return _dealt(*files, shares, rows, trusted, seed)


def _png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def embedded(tables: Tables) -> Tables:
    encoders = {"text": DEFAULT_TEXT_MODEL, "image": DEFAULT_IMAGE_MODEL}
    return {
        name: embed(table, {column: encoders[column] for column in table.column_names})
        for name, table in tables.items()
    }


def ranked(tables: Tables, **options) -> valuation.Valuation:
    vendors = {name: table for name, table in tables.items() if name != TRUSTED}
    return valuation.rank(vendors, trusted=tables[TRUSTED], **options)


def _share(vendor: str) -> int:
    return int(vendor.removesuffix("%"))


def in_true_order(result: valuation.Valuation, figure: str) -> bool:
    """Tell whether a figure worsens strictly as the share of bad rows grows."""
    entries = sorted(result.vendors, key=lambda entry: _share(entry.vendor))
    steps = np.diff([getattr(entry, figure) for entry in entries])
    return bool((steps > 0 if figure == "rank" else steps < 0).all())


def decided(result: valuation.Valuation) -> int:
    return sum(pair.decided for pair in result.comparisons)


def decided_wrongly(result: valuation.Valuation) -> int:
    return sum(pair.decided and _share(pair.better) > _share(pair.worse) for pair in result.comparisons)
