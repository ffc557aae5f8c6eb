"""Paths and URLs, and writes that a reader sees whole or not at all."""
