"""The estimate of the time left, which every source shares: `jobs` is its input, and `schedule` its entry."""
