"""s3:// locations: s3fs, with plain errors and without the habits that are unsafe on a shared store."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import NoCredentialsError
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from upath._chain import FSSpecChainParser
from upath.implementations.cloud import S3Path

from tailrace.core.errors import InputError

_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the s3_connection setting under Airflow"
_OPTIONS = {
    # Other processes write to the same store, so a remembered listing would be out of date.
    "use_listings_cache": False,
    "config_kwargs": {
        # Growing pauses, for about a minute in all: long enough for a server's restart.
        "retries": {"mode": "standard", "total_max_attempts": 8},
        "max_pool_connections": 32,
        "read_timeout": 120,  # A server is silent while it copies or joins a large object.
    },
}
# fsspec reads `a::b` as two URLs, and would take a name like that for the object `a`.
_NO_CHAINS = FSSpecChainParser()
_NO_CHAINS.link = "\0"


class _Store(S3FileSystem):  # type: ignore[misc]
    async def _call_s3(self, method: str, *defaults: Any, **arguments: Any) -> Any:
        bucket = f"s3://{arguments.get('Bucket', '')}"
        url = f"{bucket}/{arguments.get('Key') or arguments.get('Prefix') or ''}"
        try:
            return await super()._call_s3(method, *defaults, **arguments)
        except NoCredentialsError:
            raise PermissionError(
                errno.EACCES, f"no keys for the store were found. Set {_KEYS}", url
            ) from None
        except PermissionError as error:
            cause = f"the store refused access ({_code(error)}). Check the bucket's policy, and {_KEYS}"
            raise PermissionError(errno.EACCES, cause, url) from None
        except FileNotFoundError as error:
            if _code(error) == "NoSuchBucket":  # Callers would take it for an empty folder.
                raise InputError(bucket, "no such bucket. Create it, or check its name.") from None
            raise

    call_s3 = sync_wrapper(_call_s3)


def _code(error: OSError) -> str:
    return getattr(error.__cause__, "response", {}).get("Error", {}).get("Code", "")


class StorePath(S3Path):
    __slots__ = ()

    def __new__(cls, *parts: Any, **options: Any) -> StorePath:
        # UPath would pick the class registered for s3, and registering this one would change it for others.
        return object.__new__(cls)

    def __init__(self, *parts: Any, **options: Any) -> None:
        super().__init__(*parts, **{**options, "chain_parser": _NO_CHAINS})

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> Any:
        return _Store(**{**_OPTIONS, **storage_options})

    def read_bytes(self) -> bytes:
        """In one request. With two, an object that is replaced in between (a heartbeat) would be an error."""
        return self.fs.cat_file(self.path, max_concurrency=1)

    def read_text(self, encoding: str | None = None, errors: str | None = None, newline: Any = None) -> str:
        return self.read_bytes().decode(encoding or "utf-8", errors or "strict")

    def unlink(self, missing_ok: bool = False) -> None:
        """Not through `rm`, which takes a name with * or [ in it for a pattern."""
        if not (missing_ok or self.exists()):
            raise FileNotFoundError(errno.ENOENT, "no such file", str(self))
        self.fs.rm_file(self.path)
