"""Compress a file's copy as the original was compressed."""

from __future__ import annotations

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

from tailrace.sdk.compressed import compression_of
from tailrace.sdk.storage.locations import FileInfo, read_range

_MODULES = {
    "xz": "lzma",
    "bzip2": "bz2",
    "zstd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}


def compressing_like(original: FileInfo, target: BinaryIO) -> AbstractContextManager[Any]:
    compression = compression_of(read_range(original.path, 0, min(original.size, 10)))
    if compression is None:
        return nullcontext(target)
    stream: AbstractContextManager[Any]
    if compression == "gzip":
        from isal import igzip

        stream = igzip.IGzipFile("", "wb", fileobj=target, mtime=0)  # No name or time, so the same bytes.
    else:
        stream = importlib.import_module(_MODULES[compression]).open(target, "wb")
    return stream
