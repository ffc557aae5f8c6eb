"""Read compressed files, text and YAML."""

from tailrace.core.reading.cells import bare
from tailrace.core.reading.compressed import (
    COMPRESSED_ENDINGS,
    EXPANSION_ALLOWANCE,
    MAX_EXPANSION,
    as_stream,
    check_expansion,
    compression_of,
    decompressed_blocks,
    open_decompressed,
    refuse_lfs_pointer,
    without_compression,
)
from tailrace.core.reading.text import detect_encoding, not_utf8, open_utf8
from tailrace.core.reading.yaml_files import read_mapping

__all__ = [
    "COMPRESSED_ENDINGS",
    "EXPANSION_ALLOWANCE",
    "MAX_EXPANSION",
    "as_stream",
    "bare",
    "check_expansion",
    "compression_of",
    "decompressed_blocks",
    "detect_encoding",
    "not_utf8",
    "open_decompressed",
    "open_utf8",
    "read_mapping",
    "refuse_lfs_pointer",
    "without_compression",
]
