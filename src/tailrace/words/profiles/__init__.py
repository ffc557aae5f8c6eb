"""Stored profiles: their files, and writing, merging, comparing and querying them."""
