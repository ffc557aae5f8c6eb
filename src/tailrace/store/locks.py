"""Keep writers of a shared file apart: by a lock file, conditional writes, or the catalog's database."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.atomic import locked, update_file
from tailrace.sdk.storage.conditional import NoConditionalWrites, require_conditions
from tailrace.sdk.storage.locations import Location


def exclusive(workspace: Workspace, lock: Location) -> AbstractContextManager[None]:
    """Wait for a lock, which is freed if the process dies. On an object store, `lock` is only its name."""
    if isinstance(lock, Path):
        return locked(lock)
    from tailrace.store.database import database_lock

    return database_lock(workspace, str(lock))


def unless_conditional(workspace: Workspace, lock: Location) -> AbstractContextManager[None]:
    """A lock for the storage on which `update_file` alone does not keep writers apart, and on disk."""
    try:
        if not isinstance(lock, Path):
            require_conditions(lock)
            return nullcontext()
    except NoConditionalWrites:
        pass
    return exclusive(workspace, lock)


def update_shared(workspace: Workspace, path: Location, change: Callable[[bytes | None], bytes]) -> bytes:
    """`update_file` that loses no update on any store."""
    with nullcontext() if isinstance(path, Path) else unless_conditional(workspace, path):
        return update_file(path, change, required=False)
