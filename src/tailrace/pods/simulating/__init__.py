"""Scheduling experiments with no cluster: the model, its kernels, and the runs' results."""
