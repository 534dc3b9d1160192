"""Studies of `feedworth serve` on a real broker, which each of them starts for itself."""
