"""Align, sort, merge and mark sequencing reads."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tailrace.genomics.options import GenomicsOptions

if TYPE_CHECKING:
    from tailrace.genomics.commands import align, convert, flagstat, markdup, merge, sort, verify

__all__ = ["GenomicsOptions", "align", "convert", "flagstat", "markdup", "merge", "sort", "verify"]


def __getattr__(name: str) -> Any:
    # The commands bring in NumPy and numba, which DAG files and --help must not pay for.
    if name in __all__:
        return getattr(importlib.import_module("tailrace.genomics.commands"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
