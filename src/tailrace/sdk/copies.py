"""Files that lie beside their compressed copies, as `gzip --keep` leaves them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import TypeVar

from tailrace.sdk.compressed import BLOCK_BYTES, COMPRESSED_ENDINGS, open_decompressed, without_compression
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import FileInfo

FileT = TypeVar("FileT", bound=FileInfo)


def without_compressed_copies(files: Sequence[FileT]) -> list[FileT]:
    """The files in their order, less each compressed one that has the same content as one beside it."""
    copies = {id(copy) for kept, copy in possible_copies(files) if have_same_content(kept, copy)}
    return [file for file in files if id(file) not in copies]


def possible_copies(files: Sequence[FileT]) -> list[tuple[FileT, FileT]]:
    """The pairs whose paths differ only by a compression ending. An uncompressed file comes first."""
    if not any(file.name.lower().endswith(COMPRESSED_ENDINGS) for file in files):
        return []
    alike: dict[str, dict[str, FileT]] = defaultdict(dict)
    for file in files:
        alike[without_compression(str(file.path))][str(file.path)] = file
    pairs = ((group, pair) for group in alike.values() for pair in combinations(sorted(group), 2))
    return [(group[first], group[second]) for group, (first, second) in pairs]


@lru_cache(maxsize=4096)  # The key holds both files' sizes and stamps.
def have_same_content(first: FileInfo, second: FileInfo) -> bool:
    """Whether two files are equal once decompressed. A damaged one is not, and its reader will say so."""
    try:
        with open_decompressed(first.path) as one, open_decompressed(second.path) as other:
            while (block := one.read(BLOCK_BYTES)) == other.read(BLOCK_BYTES):
                if not block:
                    return True
    except InputError:
        pass
    return False
