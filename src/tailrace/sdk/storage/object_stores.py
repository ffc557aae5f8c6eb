"""Opens the URL of an object store, and reads what its driver says about an object or a failed request."""

from __future__ import annotations

import errno
import re
import time
from typing import TYPE_CHECKING, Any

from tailrace.sdk.errors import UsageError
from tailrace.sdk.lazy import import_extra

if TYPE_CHECKING:
    from upath import UPath

S3_SCHEMES = ("s3", "s3a")
AZURE_SCHEMES = ("abfs", "abfss", "az")
GOOGLE_SCHEMES = ("gs", "gcs")

# Each driver has its own name for the time of the last write: s3fs, adlfs, most others, and memory://.
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")
_s3_options: dict[str, Any] = {}


def set_s3_options(**options: Any) -> None:
    """Give this process its S3 credentials, which then never have to travel with a path."""
    _s3_options.clear()
    _s3_options.update(options)


def open_url(url: str) -> UPath:
    from upath import UPath

    scheme, _, rest = url.partition("://")
    if re.match(r"[^/]*:[^/]*@", rest):
        raise UsageError(f"a {scheme}:// URL must not hold a password, which logs and manifests would keep.")
    path: UPath
    try:
        if scheme in S3_SCHEMES:
            import_extra("s3fs", "s3", needed_for=url)
            from tailrace.sdk.storage.s3 import StorePath

            path = StorePath(url, protocol=scheme, **_s3_options)
        elif scheme in AZURE_SCHEMES + GOOGLE_SCHEMES:
            # Other processes write to the same store, so a remembered listing would be out of date.
            path = UPath(url, use_listings_cache=False)
        else:
            path = UPath(url)
        path.fs  # noqa: B018 - a missing driver then fails here, and not in the middle of a run
    except ImportError as error:
        raise UsageError(f"{url}: no driver for {scheme}:// is installed. {error}") from error
    except ValueError as error:
        raise UsageError(f"{url}: this URL cannot be opened. {error}") from error
    return path


def copy_object(source: UPath, target: UPath) -> None:
    """Have a store copy one of its objects, and wait until the copy is complete."""
    source.fs.cp_file(source.path, target.path)
    if target.protocol not in AZURE_SCHEMES:
        return
    from fsspec.asyn import sync

    # Azure answers once it has begun. Until it ends, the target exists and is empty or partial.
    store: Any = target.fs
    blob = store.service_client.get_blob_client(*store.split_path(target.path)[:2])
    pause = 0.05
    while (copy := sync(store.loop, blob.get_blob_properties).copy).status == "pending":
        time.sleep(pause := min(2 * pause, 5))
    if copy.status != "success":
        store.rm_file(target.path)
        cause = f"the store's copy ended as {copy.status} ({copy.status_description})"
        raise OSError(errno.EIO, cause, str(target))


def stamp_and_time(entry: dict[str, Any]) -> tuple[str, float]:
    """From a driver's listing: a text that changes whenever the object is written, and when that was."""
    when: Any = next((entry[key] for key in _TIME_KEYS if entry.get(key)), 0)
    modified = when.timestamp() if hasattr(when, "timestamp") else float(when)
    # Google's `mtime` is exact to the millisecond, and manifests hold it. Azure's time has whole seconds.
    tag = entry.get("ETag") or (None if entry.get("mtime") else entry.get("etag"))
    return str(tag or entry.get("modify") or modified).strip('"'), modified  # FTP has only `modify`.


def http_status(error: BaseException) -> int | None:
    """The status with which a store refused a request, from an error of s3fs, adlfs or gcsfs."""
    answer = getattr(error.__cause__, "response", None)
    if isinstance(answer, dict):
        return answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None
