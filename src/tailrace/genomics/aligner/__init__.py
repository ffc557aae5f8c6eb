"""Aligning with the `bwa mem` program."""
