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
from numba.core import event

from tailrace import __version__
from tailrace.sdk.compiler import compiling, numba_compat

F = TypeVar("F", bound=Callable[..., Any])

_LEAN: dict[str, Any] = {**numba_compat.WITHOUT_REFERENCE_COUNTS, "error_model": "numpy"}


class _CompilationTimer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        compiling.compilation_started()

    def on_end(self, _: object) -> None:
        compiling.compilation_ended()


event.register("numba:compile", _CompilationTimer())


def kernel(function: F) -> F:
    """Compile on first use, without the GIL, and keep the machine code for later processes."""
    return _compile(function)


def kernel_with(**options: Any) -> Callable[[F], F]:
    """`kernel` with more of numba's options, such as `inline="always"`."""
    return lambda function: _compile(function, **options)


#: A lean kernel that is compiled into its callers, since passing it arrays would cost more than its work.
inline_kernel = kernel_with(**_LEAN, forceinline=True)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays in its loops."""
    compiled = _compile(function, **_LEAN)
    if not numba.config.DISABLE_JIT:
        numba_compat.load_without_compiler(compiled)
    return compiled


def _compile(function: F, **options: Any) -> F:
    if numba.config.DISABLE_JIT:  # Set by NUMBA_DISABLE_JIT, to step through a kernel in a debugger.
        return function
    decorate = numba.njit(cache=True, nogil=True, **options)
    try:
        compiled = decorate(function)
    except RuntimeError:  # Neither the installation nor the home folder can be written to.
        numba.config.CACHE_DIR = str(_private_cache())
        compiled = decorate(function)
    numba_compat.use_checked_cache(compiled, _kernel_sources(function.__module__))
    return cast("F", compiled)


def _kernel_sources(module: str) -> str:
    """A digest of the code that a module's kernels can inline. Each part of Tailrace counts as a package."""
    packages = module.split(".")[:-1]
    package = ".".join(packages[: 2 if packages[:1] == ["tailrace"] else 1])
    return _digest_of(tuple(getattr(sys.modules.get(package), "__path__", ())))


@functools.cache
def _digest_of(folders: tuple[str, ...]) -> str:
    """Hash the files that hold kernels, and the files that those import, which may hold their constants."""
    files = {file: file.read_bytes() for folder in folders for file in sorted(Path(folder).rglob("*.py"))}
    with_kernels = b"".join(text for text in files.values() if b".kernels" in text)
    imports = b"".join(line for line in with_kernels.splitlines() if b"import " in line)
    imported = [text for file, text in files.items() if file.stem.encode() in imports]
    intrinsics = (Path(__file__).parent / "compiler" / "intrinsics.py").read_bytes()
    return hashlib.sha256(b"".join([__version__.encode(), intrinsics, with_kernels, *imported])).hexdigest()


def _private_cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"tailrace-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache holds code, so one that another user planted must not be loaded.
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        return Path(tempfile.mkdtemp(prefix="tailrace-kernels-"))
    return folder
