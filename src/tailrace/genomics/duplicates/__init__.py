"""Find duplicate reads, from a table of read ends that the sort leaves."""

#: A table's buckets are stored in this many blocks, so that a shard can read and check its share alone.
MOST_SHARES = 64
