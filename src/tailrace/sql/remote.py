"""Lets DuckDB read ranges of files on an object store through Python, with no extension and no keys."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary

from fsspec import AbstractFileSystem

from tailrace.sdk.storage.locations import open_read
from tailrace.sql.database import Database
from tailrace.sql.tables import TableFile
from tailrace.store.tables import is_parquet


class _ListedFiles(AbstractFileSystem):  # type: ignore[misc]
    """Knows its files' sizes from their manifests, and so spares the store those requests."""

    protocol = "tailrace"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, TableFile] = {}

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name = self._strip_protocol(path)
        if name not in self.files:
            raise FileNotFoundError(path)
        return {"name": name, "type": "file", "size": self.files[name].size}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # A version's files never change.

    def _open(self, path: str, *_: Any, **__: Any) -> BinaryIO:
        return open_read(self.files[path].path, read_ahead=not is_parquet(path))


_registered: WeakKeyDictionary[Database, _ListedFiles] = WeakKeyDictionary()


def remote_address(database: Database, file: TableFile) -> str:
    if database not in _registered:
        _registered[database] = _ListedFiles()
        database.connection.register_filesystem(_registered[database])
    # The name shows in DuckDB's messages. It must hold nothing that looks like a glob.
    files = _registered[database].files
    name = f"{len(files)}/{file.partition}/{file.path.name}".translate(str.maketrans("*?[]", "____"))
    files[name] = file
    return f"{_ListedFiles.protocol}://{name}"
