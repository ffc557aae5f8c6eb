"""Writes that a reader sees whole or not at all, on disk and on object stores."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from tailrace.sdk.storage.conditional import NoConditionalWrites as NoConditionalWrites
from tailrace.sdk.storage.conditional import update_object
from tailrace.sdk.storage.locations import COPY_BYTES, Location, list_files, open_read
from tailrace.sdk.storage.object_stores import copy_object
from tailrace.sdk.storage.scratch import remove_local, scratch_folder, temporary_path
from tailrace.sdk.storage.watching import note_change
from tailrace.sdk.threads import map_ordered

# S3 allows 10,000 parts, so this is enough for objects of 312 GiB.
_PART_BYTES = 32 << 20
_SYNC_SECONDS = 0.1
_MANY_FILES = 500


def _temporary_beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return temporary_path(target.parent, f".{target.name[:40]}.")


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """Put a folder's files, and all its names, on the disk."""
    paths = [Path(inner, name) for inner, _, names in os.walk(folder) for name in [*names, ""]]
    # One sync of the whole file system takes less time than that many of single files.
    if len(paths) > _MANY_FILES and (syncfs := getattr(ctypes.CDLL(None), "syncfs", None)):
        descriptor = os.open(folder, os.O_RDONLY)
        syncfs(descriptor)
        os.close(descriptor)
    # These have little left to write, but they report a write that failed, on every kind of file system.
    for path in paths:
        sync(path)


@contextmanager
def syncing_meanwhile(file: BinaryIO | Path) -> Iterator[None]:
    """Sync a large result now and then while it is written, so that the last sync has little to wait for."""
    name = file if isinstance(file, Path) else getattr(file, "name", None)
    if not isinstance(name, str | Path):  # It is an upload, or a pipe.
        yield
        return
    is_written = threading.Event()

    def keep_syncing() -> None:
        while not is_written.wait(_SYNC_SECONDS):
            if os.path.isfile(name):
                sync(Path(name))

    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(keep_syncing)
        try:
            yield
        finally:
            is_written.set()
    syncing.result()  # The system tells of a failed write only once, so a later sync would not.


@contextmanager
def atomic_write(target: Location, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `target` if the block ends well. Missing folders are made.

    `durable=False` skips the wait for the disk. Use it under `job.output`, which publishing syncs, and
    under `job.work`, whose files are checked before a later run uses them.
    """
    if isinstance(target, Path):
        with local_output(target, durable=durable) as temporary, temporary.open("wb") as file:
            yield file
        return
    upload = target.fs.open(target.path, "wb", block_size=_PART_BYTES)
    try:
        yield upload
        upload.close()
        note_change(target)
    except BaseException:
        with suppress(Exception):
            upload.discard()
        upload.closed = True  # Otherwise its finaliser would commit the part written so far.
        raise


@contextmanager
def local_output(target: Location, *, durable: bool = True) -> Iterator[Path]:
    """Like `atomic_write`, for libraries and programs that create a local file by name."""
    if not isinstance(target, Path):
        with scratch_folder() as scratch:
            yield scratch / target.name
            copy_file(scratch / target.name, target)
        return
    temporary = _temporary_beside(target)
    try:
        yield temporary
        if durable:
            sync(temporary)
        os.replace(temporary, target)
        note_change(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and error.filename in (None, str(temporary)):
            error.filename = str(target)  # A failed write does not say which disk is full.
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(target: Location) -> Iterator[Path]:
    """Yield an empty local folder whose files replace their namesakes in `target` if the block ends well.

    Other files in `target` are kept. On disk the folder changes in one step; on an object store,
    one whole file at a time.
    """
    if not isinstance(target, Path):
        with scratch_folder() as scratch:
            yield scratch
            for info in list_files(scratch):
                copy_file(info.path, target / info.name)
        return
    named, target = target, target.resolve()
    is_fixed = target.is_dir() and (target.is_mount() or not os.access(target.parent, os.W_OK))
    temporary = temporary_path(target, ".new.") if is_fixed else _temporary_beside(target)
    temporary.mkdir()
    try:
        yield temporary
        names = [info.name for info in list_files(temporary)]
        sync_tree(temporary)
        _move_in(temporary, target, names)
        for name in names:
            note_change(named / name)
    finally:
        remove_local(temporary)


def _move_in(source: Path, target: Path, names: list[str]) -> None:
    is_new = not target.exists()
    if is_new or _may_replace(source, target, names):
        with suppress(OSError):
            os.rename(source, target)  # This works only if the target is missing or empty.
            return
        if not is_new and len(names) > 1 and _exchange(source, target):
            return
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)


def _may_replace(source: Path, target: Path, names: list[str]) -> bool:
    """Not under a shell that stands in the folder, nor where its access rights or others' files would go."""
    rights = {(s.st_mode, s.st_uid, s.st_gid) for s in (source.stat(), target.stat())}
    return len(rights) == 1 and not Path.cwd().is_relative_to(target) and _holds_only(target, set(names))


def _holds_only(folder: Path, names: set[str]) -> bool:
    known = names | {str(parent) for name in names for parent in Path(name).parents}
    return all(str(p.relative_to(folder)) in known and not p.is_symlink() for p in folder.rglob("*"))


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can (Linux's RENAME_EXCHANGE)."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    return renameat2 is not None and renameat2(-100, bytes(first), -100, bytes(second), 2) == 0


def replace_link(link: Path, destination: str) -> None:
    temporary = _temporary_beside(link)
    temporary.symlink_to(destination)
    os.replace(temporary, link)
    sync(link.parent)


def write_bytes(target: Location, data: bytes, *, durable: bool = True) -> None:
    with atomic_write(target, durable=durable) as file:
        file.write(data)


def write_json(target: Location, value: Any, *, durable: bool = True) -> None:
    write_bytes(target, json.dumps(value, indent=1).encode() + b"\n", durable=durable)


def copy_file(source: Location, target: Location) -> None:
    """Copy a file atomically. Within one object store, the server does the copying."""
    if not isinstance(source, Path) and not isinstance(target, Path) and source.fs is target.fs:
        copy_object(source, target)
        note_change(target)
        return
    with open_read(source) as reader, atomic_write(target) as writer:
        shutil.copyfileobj(reader, writer, COPY_BYTES)


def remove_tree(path: Location) -> None:
    """Remove a file or folder that Tailrace wrote, if it is there. Links are not followed."""
    note_change(path)
    if isinstance(path, Path):
        remove_local(path)
    else:
        # One by one, because `rm` would take a name with * or [ in it for a pattern.
        list(map_ordered(path.fs.rm_file, path.fs.find(path.path), threads=8))


def update_file(target: Location, change: Callable[[bytes | None], bytes], *, required: bool = True) -> bytes:
    """Replace a small file by `change(its content, or None)`, losing no other writer's update.

    Returns the new content. `change` may be called again if another writer came first.
    An object store without conditional writes raises `NoConditionalWrites`. With `required=False`,
    it gets a plain read and write instead, so the later of two writers wins.
    """
    if isinstance(target, Path):
        with locked(target.with_name(f".{target.name}.lock")):
            old = target.read_bytes() if target.exists() else None
            new = change(old)
            if new != old:
                write_bytes(target, new)
            return new
    return update_object(target, change, required=required)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file against other processes. The system frees it if this one dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
