"""The bwa index that lies beside a FASTA file, and whether it was made from that file's present content."""

from __future__ import annotations

import re
import struct

import numpy as np

from tailrace.genomics.readers.fasta import fasta_pieces
from tailrace.sdk.storage.locations import Location, read_range

SUFFIXES = (".amb", ".ann", ".bwt", ".pac", ".sa")

_AMBIGUOUS = 4
_CODES = bytes("ACGT".find(chr(byte).upper()) % 5 if byte < 128 else _AMBIGUOUS for byte in range(256))
#: The four bases in each value of a byte of the .pac file.
_UNPACKED = (np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3).astype(np.uint8).view(np.uint32).ravel()
#: Both the .bwt and the .sa file start with the primary index and the running counts of A, C, G and T.
_COUNTS = struct.Struct("<5Q")


def beside(path: Location, suffix: str) -> Location:
    return path.with_name(path.name + suffix)


def complete_prefixes(reference: Location) -> list[Location]:
    """In the order in which bwa tries them. `bwa index -6` adds `.64`."""
    prefixes = [beside(reference, ".64"), reference]
    return [prefix for prefix in prefixes if all(beside(prefix, suffix).exists() for suffix in SUFFIXES)]


def is_index_of(prefix: Location, reference: Location) -> bool:
    """Compares every base. The .pac file has two bits for each, and the .amb file the runs of N."""
    # After its first line, the .ann file has two for each contig: `gi name comment` and `offset length gaps`.
    listed = re.findall(rb"\n\d+ (\S+).*\n\d+ (\d+) \d+(?=\n)", beside(prefix, ".ann").read_bytes())
    holes = re.findall(rb"\n\d+ (\d+) \S", beside(prefix, ".amb").read_bytes())
    lengths: dict[bytes, int] = {}
    done = ambiguous = weak = 0
    for name, position, bases in fasta_pieces(reference):
        lengths[name.encode(errors="surrogateescape")] = position + len(bases)
        codes = np.frombuffer(bases.translate(_CODES), np.uint8)
        packed = read_range(beside(prefix, ".pac"), done // 4, (done + len(codes) + 3) // 4)
        indexed = _UNPACKED[np.frombuffer(packed, np.uint8)].view(np.uint8)[done % 4 :][: len(codes)]
        unknown = int(np.count_nonzero(codes == _AMBIGUOUS))
        if len(indexed) < len(codes) or np.count_nonzero(indexed != codes) != unknown:
            return False
        weak += int(np.count_nonzero((indexed == 0) | (indexed == 3)))
        done, ambiguous = done + len(codes), ambiguous + unknown
    # bwa writes the .pac file first, so one that was stopped leaves the other two from the index before.
    counts, copy = (read_range(beside(prefix, suffix), 0, _COUNTS.size) for suffix in (".bwt", ".sa"))
    return (
        [(name, int(size)) for name, size in listed] == list(lengths.items())
        and sum(map(int, holes)) == ambiguous
        and counts == copy
        and len(counts) == _COUNTS.size
        and _COUNTS.unpack(counts)[1::3] == (weak, 2 * done)
    )
