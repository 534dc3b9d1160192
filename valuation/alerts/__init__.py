"""Alerts on vendors who game a market. `Watch` is the way in."""

from valuation.alerts.watch import Watch

__all__ = ["Watch"]
