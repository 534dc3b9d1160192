"""How many of a stream's rows are really new.

Honest data repeats too, when it has few distinct rows. So a stream's distinct rows are compared with the
number that its peers would have after as many rows.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from valuation.sketch.hashes import Sample

ORDINARY = 0.9  # Counts of distinct rows are good to about 3%, so a smaller shortfall proves nothing.
MOSTLY_NEW = 0.5  # Where even peers repeat more than this, fewer distinct rows may just be another mix.
PEERS = 9  # The largest, whose samples say most.
FEWEST_HASHES = 30
Name = TypeVar("Name")


def distinct_rows(sample: Sample) -> float:
    """Estimate the number of distinct rows."""
    return min(len(sample.hashes) / sample.rate, sample.rows)


def expected_distinct(peer: Sample, rows: int) -> float:
    """Return the distinct rows that a stream like `peer` would have after this many, erring low.

    Fewer rows than its own are a random subset of them. For more, Chao's lower bound on the rows that it has
    not yet seen follows from those seen once and twice.
    """
    if rows <= peer.rows:
        return float(np.sum(1 - (1 - rows / peer.rows) ** peer.counts)) / peer.rate
    once, twice = np.count_nonzero(peer.counts == 1), np.count_nonzero(peer.counts == 2)
    unseen = max(once**2 / (2 * (twice + 2 * np.sqrt(twice) + 2)), 1e-9)
    found = unseen * -np.expm1(-(rows / peer.rows - 1) * once / unseen)
    return float(len(peer.hashes) + found) / peer.rate


def novelty(samples: Mapping[Name, Sample]) -> dict[Name, float]:
    """Return, for the streams that repeat themselves, the share of their rows that counts as new."""
    usable = [name for name in samples if samples[name].rows >= FEWEST_HASHES]
    largest = sorted(usable, key=lambda name: -samples[name].rows)[: PEERS + 1]
    found = {}
    for name in usable:
        sample = samples[name]
        distinct, share = distinct_rows(sample), 1.0
        if distinct >= ORDINARY * sample.rows:
            continue
        peers = sorted(expected_distinct(samples[peer], sample.rows) for peer in largest if peer != name)
        if peers and (expected := peers[(len(peers) - 1) // 2]) >= MOSTLY_NEW * sample.rows:
            share = distinct / expected
        if len(sample.hashes) >= FEWEST_HASHES:  # A whole feed that is sent again needs no peer to show.
            share = min(share, 1 / int(np.gcd.reduce(sample.counts)))
        if share < ORDINARY:
            found[name] = share
    return found
