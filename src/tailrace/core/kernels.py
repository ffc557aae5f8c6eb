"""The decorator for compiled kernels. Import this only from modules that hold kernels."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, without the GIL, and keep the machine code for later processes."""
    return _compile(function)


def kernel_with(**options: Any) -> Callable[[F], F]:
    """`kernel` with more of numba's options, such as `inline="always"`."""
    return lambda function: _compile(function, **options)


def _compile(function: F, **options: Any) -> F:
    decorate = numba.njit(cache=True, nogil=True, **options)
    try:
        compiled = decorate(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        numba.config.CACHE_DIR = str(_private_cache())
        compiled = decorate(function)
    # numba watches only the kernel's own file, and would keep code inlined from another after an upgrade.
    if index := getattr(getattr(compiled, "_cache", None), "_cache_file", None):
        index._source_stamp = (index._source_stamp, _kernel_sources(function.__module__))
    return cast("F", compiled)


def _kernel_sources(module: str) -> str:
    """A digest of the part that a module is in: `tailrace.words` for `tailrace.words.tally`."""
    part = ".".join(module.split(".")[:-1][:2])
    return _digest_of(sys.modules[part].__path__[0]) if part else ""


@functools.cache
def _digest_of(folder: str) -> str:
    files = [*sorted(Path(folder).rglob("*.py")), Path(__file__).with_name("machine.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _private_cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"tailrace-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache holds code, so one that another user planted must not be loaded.
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        return Path(tempfile.mkdtemp(prefix="tailrace-kernels-"))
    return folder
