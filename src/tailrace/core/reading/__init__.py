"""Readers of compressed files, text, tables and YAML, as people save them."""
