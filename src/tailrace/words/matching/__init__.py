"""Near-duplicates and leaks: a row for each document, the test sets, and which documents match."""
