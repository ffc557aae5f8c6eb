"""Opens the URL of an object store, and reads what its driver says about an object."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from tailrace.core.errors import UsageError

if TYPE_CHECKING:
    from upath import UPath

_s3_options: dict[str, Any] = {}


def set_s3_options(**options: Any) -> None:
    """Give this process its S3 credentials, which then never have to travel with a path."""
    _s3_options.clear()
    _s3_options.update(options)


def open_url(url: str) -> UPath:
    from upath import UPath

    scheme = url.partition("://")[0]
    if re.match(r"[^/]*:[^/]*@", url.partition("://")[2]):
        raise UsageError(f"a {scheme}:// URL must not hold a password, which logs and manifests would keep.")
    path: UPath
    try:
        if scheme == "s3":
            from tailrace.core.storage.s3 import StorePath

            path = StorePath(url, protocol="s3", **_s3_options)
        else:
            path = UPath(url)
        path.fs  # noqa: B018 - fails here, with a clear message, if the driver is missing
    except (ImportError, ValueError) as error:
        fix = 'In the Tailrace folder, run: pip install ".[s3]"' if scheme == "s3" else str(error)
        raise UsageError(f"{url}: no driver for {scheme}:// is installed. {fix}") from error
    return path


def stamp_and_time(entry: dict[str, Any]) -> tuple[str, float]:
    """From a driver's listing: a text that changes whenever the object is written, and when that was."""
    when = entry.get("LastModified") or entry.get("mtime") or entry.get("created") or 0
    modified = when.timestamp() if hasattr(when, "timestamp") else float(when)
    return str(entry.get("ETag") or modified).strip('"'), modified
