"""Every private name of numba that Tailrace uses. `tests/core/test_kernels.py` fails if numba changes one."""

from __future__ import annotations

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import cgutils  # It builds LLVM's instructions for `intrinsics.py`.
from numba.core.caching import IndexDataCacheFile, UserProvidedCacheLocator

__all__ = ["WITHOUT_REFERENCE_COUNTS", "cgutils", "load_without_compiler", "use_checked_cache"]

#: The option that leaves out numba's runtime, which counts references to arrays even inside loops.
WITHOUT_REFERENCE_COUNTS = {"_nrt": False}

_DAMAGED = (EOFError, pickle.UnpicklingError)


class _CheckedFiles:
    """Stands in for the files of one kernel's cache, and reads them from several folders."""

    def __init__(self, folders: list[str], name: str, stamp: object) -> None:
        self._stamp = stamp
        self._readable = [IndexDataCacheFile(folder, name, stamp) for folder in folders]
        self._writable = self._readable[0]

    def load(self, key: object) -> Any:
        for files in self._readable:
            with suppress(OSError, *_DAMAGED):
                # numba writes its index before the code, and two processes can give one file name to
                # different signatures. The index may thus lead to other code, so each entry says what it is.
                if (entry := files.load(key)) and entry[0] == (self._stamp, key):
                    return entry[1]
        return None

    def save(self, key: object, code: Any) -> None:
        with suppress(OSError):  # On a full disk, the next process compiles again.
            try:
                self._writable.save(key, ((self._stamp, key), code))
            except _DAMAGED:
                self.flush()
                self._writable.save(key, ((self._stamp, key), code))

    def flush(self) -> None:
        self._writable.flush()


def use_checked_cache(compiled: Any, digest: str) -> None:
    """Compile again when `digest` changes, and also load code from a cache that cannot be written to.

    numba watches only a kernel's own file, so it would keep old code that was inlined from another file.
    It also passes over a read-only cache, such as the one that `tailrace compile` leaves in an image.
    """
    cache, source = compiled._cache, compiled.py_func.__code__.co_filename
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        first_choice = Path(chosen, UserProvidedCacheLocator.get_suitable_cache_subpath(source))
    else:
        first_choice = Path(source).with_name("__pycache__")
    folders = list(dict.fromkeys([cache.cache_path, str(first_choice)]))
    stamp = digest, cache._impl.locator.get_source_stamp()
    cache._cache_file = _CheckedFiles(folders, cache._impl.filename_base, stamp)


def load_without_compiler(compiled: Any) -> None:
    """Load cached machine code directly.

    numba first spends half a second loading its compiler and runtime, which a lean kernel does not need.
    """
    compiled._cache.load_overload = compiled._cache._load_overload
