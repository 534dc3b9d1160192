"""The stored messages of schema version 1."""

from pathlib import Path

from stream_app.wire.events import from_record

FIXTURES = Path(__file__).parent / "fixtures"
VALUATION = from_record((FIXTURES / "valuation.v1.json").read_bytes())
ALERT = from_record((FIXTURES / "alert.v1.json").read_bytes())
