"""The JavaScript that draws charts. `scripts/hatch_build.py` bundles it when Tailrace is built."""

from __future__ import annotations

import gzip
from functools import cache
from importlib.resources import files


@cache
def chart_library() -> tuple[bytes, bytes]:
    """The script, and the same as gzip."""
    compressed = (files("tailrace_charts") / "vega.js.gz").read_bytes()
    return gzip.decompress(compressed), compressed
