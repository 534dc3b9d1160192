"""What the library raises when its input, rather than its own code, is at fault."""

from collections.abc import Callable
from typing import Any, TypeVar

Built = TypeVar("Built")


class InputError(ValueError):
    """A table, setting or stored object cannot be used. The message names the cause and the remedy."""


class IncompatibleSketch(InputError):
    """Two sketches, or a sketch and a feature map, come from different calibrations."""


class CorruptState(InputError):
    """Stored bytes are cut off, damaged or of an unknown format."""


def validated(build: Callable[..., Built], *args: Any, **options: Any) -> Built:
    """Call something that builds a pydantic model, and turn its refusal into one plain `InputError`."""
    from pydantic import ValidationError

    try:
        return build(*args, **options)
    except ValidationError as error:
        faults = (
            ": ".join(
                filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")])
            )
            for fault in error.errors()
        )
        raise InputError("; ".join(faults)) from None
