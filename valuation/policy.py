"""The buyer's choices. Unlike a calibration, they can change without folding any row again."""

from pydantic import ConfigDict, Field, NonNegativeFloat

from valuation.messages import Frozen, Reference


class Policy(Frozen):
    """How sketches are turned into a ranking."""

    model_config = ConfigDict(extra="forbid")

    reference: Reference | None = None
    """What vendors are measured against. Unset: `trusted` if there is such a sample, else `uniform`."""
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    tolerance: float = Field(default=0.0, ge=0)
    """ε_Υ: the gap that the buyer wants proven. Vendors closer than this can be settled as equivalent."""
    xi: float | None = Field(default=None, ge=0, le=2)
    """ξ: the operator's bound on the distance from the pooled rows to the true distribution."""
    independent: bool = False
    """Vouches that rows are independent draws although neighbours look alike, as in a sorted file."""
    pick: int | None = Field(default=None, ge=1)
    """How many vendors the buyer means to buy from."""
    prices: dict[str, NonNegativeFloat] = {}
