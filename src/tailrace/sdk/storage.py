"""Read and write files, on disk and on object stores alike."""

from tailrace.core.storage.atomic import (
    atomic_folder,
    copy_file,
    local_output,
    locked,
    remove_tree,
    syncing_meanwhile,
    update_file,
    write_bytes,
)
from tailrace.core.storage.locations import (
    COPY_BYTES,
    FileInfo,
    Location,
    PathLike,
    checksum,
    file_info,
    find_files,
    is_hidden,
    list_files,
    list_folders,
    locate,
    open_read,
    read_range,
)
from tailrace.core.storage.scratch import scratch_folder
from tailrace.core.storage.stored import Part, Stored

__all__ = [
    "COPY_BYTES",
    "FileInfo",
    "Location",
    "Part",
    "PathLike",
    "Stored",
    "atomic_folder",
    "checksum",
    "copy_file",
    "file_info",
    "find_files",
    "is_hidden",
    "list_files",
    "list_folders",
    "local_output",
    "locate",
    "locked",
    "open_read",
    "read_range",
    "remove_tree",
    "scratch_folder",
    "syncing_meanwhile",
    "update_file",
    "write_bytes",
]
