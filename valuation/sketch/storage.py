"""Named arrays as bytes: safetensors, with a format version, a fingerprint and a checksum."""

import json
import zlib

import numpy as np
import safetensors
import safetensors.numpy

from valuation.errors import CorruptState, IncompatibleSketch
from valuation.sketch.part import Arrays


def _checksum(arrays: Arrays) -> str:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode(), checksum)
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def pack(arrays: Arrays, *, kind: str, version: int, fingerprint: str) -> bytes:
    """Return the bytes of a stored object. Equal objects give equal bytes."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    label = {"format": kind, "version": version, "fingerprint": fingerprint, "crc32": _checksum(arrays)}
    return safetensors.numpy.save(arrays, {"feedworth": json.dumps(label)})


def unpack(data: bytes, *, kind: str, version: int, fingerprint: str) -> Arrays:
    """Return the arrays of a stored object, having checked that it is whole and is the one expected."""
    try:
        arrays = safetensors.numpy.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        label = json.loads(header["__metadata__"]["feedworth"])
        found = label["format"], label["version"], label["fingerprint"], label["crc32"]
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CorruptState(f"these bytes are not a whole {kind}: {error}") from error
    if found[:2] != (kind, version):
        raise CorruptState(
            f"found {found[0]} format {found[1]}, but this release reads {kind} format {version}; "
            "open it with the release that wrote it, or a later one"
        )
    if found[3] != _checksum(arrays):
        raise CorruptState(f"the stored {kind} is damaged: its checksum does not match")
    if found[2] != fingerprint:
        raise IncompatibleSketch(
            f"the stored {kind} belongs to calibration {found[2]}, not {fingerprint}; "
            "open it with the market file that it was made with"
        )
    return arrays
