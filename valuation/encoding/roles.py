"""Decide, from samples, what kind each column is and which columns say nothing about quality."""

import re
import statistics
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from valuation.encoding import cells, times

Kind = Literal["number", "boolean", "category", "vector", "time", "empty", "other"]

MOSTLY = 0.9  # A few bad cells do not change a column's kind: their rows are rejected.
MIN_ROWS_TO_JUDGE = 20  # Fewer rows are all distinct, or in order, by chance.
FREE_TEXT_WORDS = 4  # Names and labels are shorter than this; sentences are longer.
MAX_CLASSES = 100  # A label with more whole values than this is a quantity.
ID_NAME = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid|key)$|[a-z]I[dD]$")
COUNTER_NAME = re.compile(
    r"(?i)^(|no\.?|#|n|row|row.?(no|num|number)|index|idx|unnamed.*|__index.*|column0+)$"
)


def _kind(column: pa.Array) -> Kind:
    if pa.types.is_boolean(column.type):
        return "boolean"
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "time"
    if cells.is_list(column.type):
        return "vector"
    values, unreadable = cells.numbers(column, {})
    if unreadable is None or not unreadable.any():
        return "empty" if np.isnan(values).all() else "number"
    if not cells.is_text(column.type):
        return "other"
    spelt = cells.text(column).drop_null()
    tests: dict[Kind, float] = {
        "number": 1 - unreadable.sum() / len(spelt),
        "boolean": cells.mask(pc.is_in(pc.ascii_lower(spelt), pa.array(list(cells.BOOLEAN_WORDS)))).mean(),
        "time": np.isfinite(times.dates(spelt)).mean(),
        "vector": cells.mask(pc.match_substring_regex(spelt, r"^\[[-+.,\deE\s\[\]]+\]$")).mean(),
    }
    return next((kind for kind, share in tests.items() if share >= MOSTLY), "category")


def kind_of(samples: Sequence[pa.Array]) -> Kind:
    """Return the kind that most vendors give a column. Numbers win a tie, as text can spell them."""
    kinds: list[Kind] = [kind for kind in map(_kind, samples) if kind != "empty"]
    return max(sorted(set(kinds)), key=lambda kind: (kinds.count(kind), kind == "number"), default="empty")


def is_class_index(kind: Kind, samples: Sequence[pa.Array]) -> bool:
    """Tell whether a label's numbers name classes, which have no order or distance."""
    if kind != "number":
        return False
    values = np.concatenate([cells.numbers(sample).values for sample in samples])
    classes = np.unique(values[np.isfinite(values)])
    return len(classes) <= MAX_CLASSES and bool((classes == classes.round()).all())


def reason_to_ignore(name: str, kind: Kind, samples: Sequence[pa.Array]) -> str | None:
    """Say why a column would make vendors differ for no reason that matters, if it would."""
    if kind == "time":
        return "a timestamp; name it as the time column to use it for panes"
    if kind == "number":
        values = [cells.numbers(sample).values.astype(np.float64) for sample in samples]
        whole = [each for each in values if len(each) >= MIN_ROWS_TO_JUDGE and (each == each.round()).all()]
        if 2 * len(whole) <= len(values):
            return None
        if all((np.diff(each) > 0).all() for each in whole):
            return "a row counter"
        if (ID_NAME.search(name) or COUNTER_NAME.match(name)) and all(map(_distinct, whole)):
            return "a unique id"
    if kind == "category":
        spelt = [cells.text(sample).drop_null() for sample in samples if _kind(sample) == "category"]
        pooled = pa.concat_arrays(spelt)
        if len(spelt) > 1 and len(pooled.unique()) > 1 and all(len(each.unique()) == 1 for each in spelt):
            return "it only names the vendor"
        unique = len(pooled) >= MIN_ROWS_TO_JUDGE and all(map(_distinct, spelt))
        # Prose stays prose if some vendors repeat themselves, but one wordy vendor does not make it so.
        varied = unique or any(_distinct(each) for each in spelt if len(each) >= MIN_ROWS_TO_JUDGE)
        if varied and statistics.median_low(map(_words, spelt)) >= FREE_TEXT_WORDS:
            return "free text; name an encoder for it (--encoder) to value its meaning"
        if unique:
            return "a unique id"
    return None


def _words(spelt: pa.Array) -> float:
    return float(pc.mean(pc.count_substring(spelt, " ")).as_py() + 1)


def _distinct(values: pa.Array | np.ndarray) -> bool:
    """Allow for the repeats of a sample drawn with replacement."""
    return 2 * len(pc.unique(values)) > len(values)
