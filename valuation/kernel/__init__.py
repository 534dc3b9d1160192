"""The kernel: its calibration, its random features and its exact sums."""
