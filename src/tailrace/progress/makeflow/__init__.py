"""Makeflow logs as a source: `records` parses lines, `workflow` keeps the state, and `log` follows a file."""
