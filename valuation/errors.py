"""What the library raises when its input, rather than its own code, is at fault."""


class InputError(ValueError):
    """A table, setting or stored object cannot be used. The message names the cause and the remedy."""


class IncompatibleSketch(InputError):
    """Two sketches, or a sketch and a feature map, come from different calibrations."""


class CorruptState(InputError):
    """Stored bytes are cut off, damaged or of an unknown format."""
