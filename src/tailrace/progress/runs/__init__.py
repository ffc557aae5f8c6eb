"""The time left of a Tailrace run: `history` reads earlier runs, and `jobs` hands shards to the estimator."""
