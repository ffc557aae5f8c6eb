"""What changed between two sets of traces, and which traces of a day are unusual."""
