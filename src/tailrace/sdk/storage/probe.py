"""Finds out, by trying, whether a location can do what a workspace asks of it."""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import Path

from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import remove_tree, update_file, write_bytes
from tailrace.sdk.storage.conditional import NoConditionalWrites
from tailrace.sdk.storage.locations import Location, list_files


def probe_store(folder: Location) -> list[str]:
    """Write, replace, list and conditionally write a small file in `folder`, and then remove it.

    Returns the abilities that the store lacks and that Tailrace can partly do without, such as
    "conditional writes". Any other error is raised. A missing folder on disk is not left behind.
    """
    missing = [p for p in (folder, *folder.parents) if not p.exists()] if isinstance(folder, Path) else []
    trial = folder / f".tailrace-trial-{secrets.token_hex(6)}"
    file = trial / "file"
    try:
        for content in (b"written", b"replaced"):
            write_bytes(file, content)
            if file.read_bytes() != content or [info.size for info in list_files(trial)] != [len(content)]:
                raise TailraceError(f"{folder}: the store does not read and list what was just written.")
        update_file(file, lambda _: b"updated")
    except NoConditionalWrites:
        return ["conditional writes"]
    finally:
        remove_tree(trial)
        for made in missing:
            with suppress(OSError):  # A run has begun to use it meanwhile.
                made.rmdir()
    return []
