"""Whole datasets: their summaries and SQL tables, finding published days, and merging them."""
