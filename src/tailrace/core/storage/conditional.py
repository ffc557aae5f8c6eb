"""Changes a small object without losing another writer's change, by conditional writes."""

from __future__ import annotations

import errno
import random
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tailrace.core.errors import TransientError, UsageError

if TYPE_CHECKING:
    from upath import UPath


class NoConditionalWrites(UsageError):
    """The store rejects or ignores conditional writes, so two writers could overwrite each other."""


def update_object(target: UPath, change: Callable[[bytes | None], bytes], *, required: bool) -> bytes:
    for attempt in range(12):
        try:
            # Read in this order: a newer content under an older tag only loses the race.
            tag, old = target.fs.info(target.path).get("ETag"), target.read_bytes()
        except FileNotFoundError:
            tag, old = None, None
        new = change(old)
        if new == old or _put_if(target, new, tag):
            return new
        time.sleep(random.uniform(0, 0.05 * 1.6**attempt))
    raise TransientError(f"{target}: other writers kept changing it. Try again.")


def _put_if(target: Any, data: bytes, tag: str | None) -> bool:
    # Not pipe_file, which ignores the condition once an upload has several parts.
    mode, condition = ("wb", {"IfMatch": tag}) if tag else ("xb", {})
    try:
        with target.fs.open(target.path, mode, **condition) as file:
            file.write(data)
    except OSError as error:
        if isinstance(error, FileExistsError) or error.errno in (errno.EINVAL, errno.EBUSY):
            return False
        raise
    return True
