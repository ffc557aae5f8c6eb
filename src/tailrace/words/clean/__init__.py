"""The pipeline `words_clean`, which writes a corpus without its duplicates, near-duplicates and leaks."""
