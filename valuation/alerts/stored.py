"""A watch's memory as bytes."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from valuation.alerts.book import Entry
from valuation.alerts.moves import Against, Moves
from valuation.alerts.rounds import Rounds
from valuation.alerts.track import Baseline, Reading, Track
from valuation.errors import CorruptState
from valuation.kernel.features import FeatureMap
from valuation.sketch import storage
from valuation.sketch.part import Arrays, stored

FORMAT_VERSION = 1
_KIND = "watch"


class Memory(NamedTuple):
    """All that a watch carries from one look to the next."""

    entries: list[Entry]
    rounds: Rounds
    moves: Moves


class _Track(BaseModel):
    name: str | None
    """Null for the market's."""
    baseline: NonNegativeInt
    recent: NonNegativeInt
    accused: bool
    alone: bool
    calm: bool


class _Index(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    entries: list[Entry]
    rounds: Rounds
    tracks: list[_Track]
    shifted: bool
    skip: NonNegativeInt
    against: Against
    kappas: dict[str, float]


def to_bytes(memory: Memory, features: FeatureMap) -> bytes:
    """Return safetensors: the market's readings, then every stream's, and a JSON index."""
    moves = memory.moves
    tracks = [(None, moves.market), *moves.tracks.items()]
    index = _Index(
        entries=memory.entries,
        rounds=memory.rounds,
        tracks=[
            _Track(
                name=name,
                baseline=len(t.baseline),
                recent=len(t.recent),
                accused=t.accused,
                alone=t.alone,
                calm=t.baseline.calm,
            )
            for name, t in tracks
        ],
        shifted=moves.shifted,
        skip=moves.skip,
        against=moves.against,
        kappas=moves.kappas,
    )
    readings = [reading for _, track in tracks for reading in (*track.baseline.readings, *track.recent)]
    means, common = [each.mean for each in readings], len(moves.market.baseline) + len(moves.market.recent)
    traits = np.array([each.traits for each in readings], np.float32).reshape(-1, *features.measures.shape)
    arrays: Arrays = {
        "index": np.frombuffer(index.model_dump_json().encode(), np.uint8),
        "market": np.array(means[:common], np.float32).reshape(-1, features.size),
        "offsets": np.array(means[common:], np.float16).reshape(-1, features.size),
        "traits": np.nan_to_num(traits),
        "unknown": np.isnan(traits),
        "noise": np.array([each.noise for each in readings], np.float64),
    }
    return storage.pack(arrays, kind=_KIND, version=FORMAT_VERSION, fingerprint=features.fingerprint)


def from_bytes(data: bytes, features: FeatureMap) -> Memory:
    """Open what `to_bytes` returned. Raises `CorruptState` or `IncompatibleSketch`."""
    arrays = storage.unpack(data, kind=_KIND, version=FORMAT_VERSION, fingerprint=features.fingerprint)
    try:
        index = _Index.model_validate_json(stored(arrays, "index", np.uint8, None).tobytes())
    except ValidationError as error:
        raise CorruptState("the stored state of the alerts is malformed") from error
    count = sum(track.baseline + track.recent for track in index.tracks)
    traits = stored(arrays, "traits", np.float32, count, *features.measures.shape)
    traits[stored(arrays, "unknown", np.bool_, *traits.shape)] = np.nan
    noise = stored(arrays, "noise", np.float64, count)
    if (noise <= 0).any():
        raise CorruptState("a stored baseline has a pane without noise")
    market = stored(arrays, "market", np.float32, None, features.size)
    means = chain(market, stored(arrays, "offsets", np.float16, count - len(market), features.size))
    readings = map(Reading, map(np.copy, means), map(np.copy, traits), noise.tolist())
    moves = Moves(shifted=index.shifted, skip=index.skip, against=index.against, kappas=index.kappas)
    for each in index.tracks:
        baseline = Baseline(tuple(next(readings) for _ in range(each.baseline)), each.calm)
        track = Track(baseline, [next(readings) for _ in range(each.recent)], each.accused, each.alone)
        if each.name is None:
            moves.market = track
        else:
            moves.tracks[each.name] = track
    return Memory(index.entries, index.rounds, moves)
