"""How often alerts catch a lie, and how often they accuse the honest. Run `python -m benchmarks.alerts`."""
