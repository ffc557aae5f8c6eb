"""Readers of span tables, tracing exports and label files."""
