"""Every private name of s3fs and universal-pathlib that Tailrace uses.

`tests/core/test_s3_compat.py` fails if either library changes one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from upath._chain import FSSpecChainParser
from upath.implementations.cloud import S3Path

# fsspec reads `a::b` as a chain of two URLs, so it would take an object of that name for the object `a`.
# This parser splits at a character that no name holds.
_NO_CHAINS = FSSpecChainParser()
_NO_CHAINS.link = "\0"


class WatchedFileSystem(S3FileSystem):  # type: ignore[misc]
    """Lets a subclass reword the error of any request. s3fs sends them all through `_call_s3`."""

    def reword(self, error: Exception, request: Mapping[str, Any]) -> Exception:
        """Return the error to raise. `request` holds botocore's arguments, such as `Bucket` and `Key`."""
        return error

    async def _call_s3(self, method: str, *defaults: Any, **request: Any) -> Any:
        try:
            return await super()._call_s3(method, *defaults, **request)
        except Exception as error:
            raise self.reword(error, request) from error.__cause__

    # The inherited `call_s3` is bound to s3fs's own function, and would bypass the one above.
    call_s3 = sync_wrapper(_call_s3)


class UnregisteredPath(S3Path):
    """An S3 path that takes names literally, and whose subclass chooses its file system.

    The public way is to register a class for `s3://`, but that would change it for Airflow and for
    every other user of the library in this process.
    """

    __slots__ = ()

    @classmethod
    def make_filesystem(cls, options: Mapping[str, Any]) -> S3FileSystem:
        raise NotImplementedError

    def __new__(cls, *parts: Any, **options: Any) -> Self:
        return object.__new__(cls)  # UPath's own `__new__` would pick the registered class.

    def __init__(self, *parts: Any, **options: Any) -> None:
        super().__init__(*parts, **{**options, "chain_parser": _NO_CHAINS})

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> Any:
        return cls.make_filesystem(storage_options)
