"""Warnings from readers, which are too deep in a stage to reach its summary by themselves."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tailrace.sdk.errors import one_line

log = logging.getLogger(__name__)

# Not a context variable, which the threads of a stage would not inherit.
_collectors: dict[object, tuple[Collection[str], dict[str, None]]] = {}


def warn_about(file: object, message: str) -> None:
    """Add a warning to the run that reads `file`, once however often it is opened. With no run, log it."""
    warning = f"{one_line(file)}: {message}"
    interested = [warnings for files, warnings in list(_collectors.values()) if str(file) in files]
    for warnings in interested:
        warnings[warning] = None
    if not interested:
        log.warning("%s", warning)


@contextmanager
def collecting_warnings(files: Collection[str]) -> Iterator[Collection[str]]:
    """Yield the warnings about `files`. The collection grows while the block runs."""
    key, warnings = object(), dict[str, None]()
    _collectors[key] = files, warnings
    try:
        yield warnings.keys()
    finally:
        del _collectors[key]
