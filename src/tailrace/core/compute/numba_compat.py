"""Every private name of numba that Tailrace uses. `tests/core/test_kernels.py` fails if numba changes one."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils

__all__ = ["WITHOUT_REFERENCE_COUNTS", "cgutils", "key_cache_by", "load_without_compiler"]

#: The option that leaves out numba's runtime, which counts references to arrays even inside loops.
WITHOUT_REFERENCE_COUNTS = {"_nrt": False}


def key_cache_by(compiled: Any, digest: str) -> None:
    """Compile again when `digest` changes.

    numba watches only a kernel's own file, so it would keep old code that was inlined from another file.
    """
    if index := getattr(getattr(compiled, "_cache", None), "_cache_file", None):
        index._source_stamp = (index._source_stamp, digest)


def load_without_compiler(compiled: Any) -> None:
    """Load cached machine code directly.

    numba first spends half a second loading its compiler and runtime, which a lean kernel does not need.
    """
    cache: Any = getattr(compiled, "_cache", None)
    if hasattr(cache, "_load_overload"):
        cache.load_overload = cache._load_overload
