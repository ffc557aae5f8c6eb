"""Threads, memory limits, progress counters, arrays and compiled kernels."""
