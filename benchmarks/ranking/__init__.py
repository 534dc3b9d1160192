"""The study of margins and references: `python -m benchmarks.ranking`."""
