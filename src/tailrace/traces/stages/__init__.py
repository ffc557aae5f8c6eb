"""The pipeline's steps: read spans, number their names, build graphs, store them, and finish."""
