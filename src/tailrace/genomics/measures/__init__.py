"""What is gathered from sorted records on their way out: flag counts, coverage and the index."""
