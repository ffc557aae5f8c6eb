"""Threads and memory."""

from tailrace.core.compute.resources import (
    available_threads,
    default_memory,
    format_size,
    keep_freed_memory,
    parse_size,
)
from tailrace.core.compute.threads import in_background, map_ordered, prefetched

__all__ = [
    "available_threads",
    "default_memory",
    "format_size",
    "in_background",
    "keep_freed_memory",
    "map_ordered",
    "parse_size",
    "prefetched",
]
