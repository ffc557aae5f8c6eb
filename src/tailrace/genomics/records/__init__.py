"""Batches of BAM records in memory: their fields, tags and header."""
