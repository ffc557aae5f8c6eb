"""Align reads with another program: bwa, minimap2 or snap."""
