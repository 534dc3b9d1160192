"""Kafka records as bytes: what vendors send, and what the service publishes. Nothing here imports torch."""

from stream_app.wire.records import BadRecord, Headers, Reason, vendor_name

__all__ = ["BadRecord", "Headers", "Reason", "vendor_name"]
