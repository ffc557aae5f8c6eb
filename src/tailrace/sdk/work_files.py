"""Files with checksums, for what stages hand to each other and for caches."""

from tailrace.core.storage.work_files import (
    Block,
    BlockWriter,
    WorkDamaged,
    check_block,
    load_arrays,
    read_block,
    read_index,
    save_arrays,
)

__all__ = [
    "Block",
    "BlockWriter",
    "WorkDamaged",
    "check_block",
    "load_arrays",
    "read_block",
    "read_index",
    "save_arrays",
]
