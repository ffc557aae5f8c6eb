"""Columns of text, and the kernels that split and measure them."""
