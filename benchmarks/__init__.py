"""Seeded studies and benchmarks. Run one with `python -m benchmarks.NAME`."""
