"""s3:// locations: s3fs, with plain errors and with settings that are safe on a shared store."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import NoCredentialsError

from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.object_stores import http_status
from tailrace.sdk.storage.s3_compat import UnregisteredPath, WatchedFileSystem

_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the s3_connection setting under Airflow"
_OPTIONS = {
    # Other processes write to the same store, so a remembered listing would be out of date.
    "use_listings_cache": False,
    "config_kwargs": {
        # The pauses grow, and add up to about a minute, which is long enough for a server to restart.
        "retries": {"mode": "standard", "total_max_attempts": 8},
        "max_pool_connections": 32,
        "read_timeout": 120,  # A server is silent while it copies or joins a large object.
        # Over HTTPS botocore would send checksums after the data, to which Ceph answers 411.
        "request_checksum_calculation": os.environ.get("AWS_REQUEST_CHECKSUM_CALCULATION") or "when_required",
    },
}


class _Store(WatchedFileSystem):
    def reword(self, error: Exception, request: Mapping[str, Any]) -> Exception:
        """Name the object and the cause. s3fs gives only the server's message, which Ceph leaves empty."""
        bucket = f"s3://{request.get('Bucket', '')}"
        url = f"{bucket}/{request.get('Key') or request.get('Prefix') or ''}"
        if isinstance(error, NoCredentialsError):
            return PermissionError(errno.EACCES, f"no keys for the store were found. Set {_KEYS}", url)
        answer = getattr(error.__cause__, "response", {}).get("Error")
        if not answer or not isinstance(error, OSError):
            return error
        code, status = answer.get("Code", ""), http_status(error)
        if isinstance(error, PermissionError):
            cause = f"the store refused access ({code}). Check the bucket's policy, and {_KEYS}"
            return PermissionError(errno.EACCES, cause, url)
        if code == "NoSuchBucket":  # Callers would take a FileNotFoundError for an empty folder.
            return InputError(bucket, "no such bucket. Create it, or check its name.")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "no such file", url)
        if status == 412 and "Range" in request:
            return OSError(errno.ESTALE, "the file was replaced while it was being read", url)
        words = ": ".join(filter(None, [code if code != str(status) else "", answer.get("Message")]))
        return type(error)(error.errno, f"the store answered {status} {words}".rstrip(". "), url)


class StorePath(UnregisteredPath):
    __slots__ = ()

    @classmethod
    def make_filesystem(cls, options: Mapping[str, Any]) -> _Store:
        return _Store(**{**_OPTIONS, **options})

    def read_bytes(self) -> bytes:
        """Read in one request. With two, an object replaced in between (a heartbeat) would be an error."""
        return self.fs.cat_file(self.path, max_concurrency=1)

    def read_text(self, encoding: str | None = None, errors: str | None = None, newline: Any = None) -> str:
        return self.read_bytes().decode(encoding or "utf-8", errors or "strict")

    def unlink(self, missing_ok: bool = False) -> None:
        """Avoid the inherited call of `rm`, which takes a name with * or [ in it for a pattern."""
        if not (missing_ok or self.exists()):
            raise FileNotFoundError(errno.ENOENT, "no such file", str(self))
        self.fs.rm_file(self.path)
