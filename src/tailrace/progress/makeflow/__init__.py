"""Makeflow: `records` reads lines into a `workflow`, `parser` describes it, and `log` is the source."""
