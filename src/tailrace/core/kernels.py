"""The decorator for compiled kernels. Import this only from modules that hold kernels."""

from __future__ import annotations

import os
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
    try:
        return cast("F", numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        numba.config.CACHE_DIR = str(_private_cache())
        return cast("F", numba.njit(cache=True, nogil=True, **options)(function))


def _private_cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"tailrace-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache holds code, so one that another user planted must not be loaded.
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        return Path(tempfile.mkdtemp(prefix="tailrace-kernels-"))
    return folder
