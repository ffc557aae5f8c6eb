"""Observe a partition, and decide what it needs. Status, dry runs, backfills and upkeep are views of that."""
