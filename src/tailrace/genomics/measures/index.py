"""The BAI or CSI index, built from records' places in the uncompressed stream."""

from __future__ import annotations

import struct

import numpy as np

from tailrace.genomics.readers import bgzf
from tailrace.genomics.readers.bam import BlockMap
from tailrace.genomics.records.batches import UNMAPPED, Arrays, Records
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.parts import bin_numbers, smallest_bins
from tailrace.genomics.records.tags import reference_ends
from tailrace.sdk.arrays import Ints

_WINDOW_BITS, _BAI_DEPTH = 14, 5
_LAST_POSITION = 1 << 32
# A bin or a window is one number: its contig, above its height, above its column.
_CONTIG_SHIFT, _HEIGHT_SHIFT = 32, 24
_COLUMN_MASK = (1 << _HEIGHT_SHIFT) - 1
_CSI_LEVEL = 6


def measure_index(records: Records, place: int) -> Arrays:
    """What a stretch of the sorted records, which starts at byte `place`, adds to the index."""
    placed = records[: np.count_nonzero(records.fields["contig"] >= 0)]
    fields, places = records.fields[: len(placed)], placed.offsets - placed.offsets[0] + place
    contigs, starts = fields["contig"].astype(np.int64), np.maximum(fields["position"], 0)
    ends = np.clip(reference_ends(placed), starts.astype(np.int64) + 1, _LAST_POSITION)
    heights, columns = smallest_bins(starts, ends)
    bins = contigs << _CONTIG_SHIFT | heights << _HEIGHT_SHIFT | columns
    changes = np.flatnonzero(np.diff(bins, prepend=-1))
    chunks = np.stack([bins[changes], places[changes], places[np.append(changes, len(bins))[1:]]], axis=1)
    windows = contigs << _CONTIG_SHIFT | (ends - 1) >> _WINDOW_BITS
    kinds = np.unique(2 * contigs + (fields["flag"] & UNMAPPED > 0), return_counts=True)
    return {
        "chunks": _joined(chunks),
        "reach": _advancing(np.stack([windows, places[:-1]], axis=1)),
        "placed": np.stack(kinds, axis=1),
        "unplaced": np.array(len(records) - len(placed)),
    }


def _joined(chunks: Ints) -> Ints:
    """By bin. Two chunks of a bin that meet in one block become one, which costs a reader nothing."""
    if not len(chunks):
        return chunks
    bins, starts, ends = chunks[np.argsort(chunks[:, 0], kind="stable")].T
    apart = starts[1:] // bgzf.BLOCK_BYTES > ends[:-1] // bgzf.BLOCK_BYTES
    is_new = np.append(True, (bins[1:] != bins[:-1]) | apart)
    return np.stack([bins[is_new], starts[is_new], ends[np.roll(is_new, -1)]], axis=1)


def _advancing(reach: Ints) -> Ints:
    """Of (last window, place) rows, those that get further than all before them."""
    return reach[np.diff(np.maximum.accumulate(reach[:, 0]), prepend=-1) > 0]


class Index:
    def __init__(self, header: Header) -> None:
        self._longest = max((length for _, length in header.contigs), default=0)
        self._chunks, self._reach = [np.zeros((0, 3), np.int64)], [np.zeros((0, 2), np.int64)]
        self._counts = np.zeros(2 * len(header.contigs), np.int64)
        self._unplaced = 0

    def add(self, found: Arrays) -> None:
        """Take what `measure_index` found, in the order of the records."""
        self._chunks.append(found["chunks"])
        self._reach.append(found["reach"])
        self._counts[found["placed"][:, 0]] += found["placed"][:, 1]
        self._unplaced += int(found["unplaced"])

    def encode(self, blocks: BlockMap, *, csi: bool = False) -> tuple[str, bytes]:
        """The file's suffix and content: BAI, or CSI on request and where positions pass 2**29."""
        chunks, reach = _joined(np.concatenate(self._chunks)), _advancing(np.concatenate(self._reach))
        chunks[:, 1:], reach[:, 1] = (
            blocks.virtual_offsets(chunks[:, 1:]),
            blocks.virtual_offsets(reach[:, 1]),
        )
        last_window = max(
            (self._longest - 1) >> _WINDOW_BITS, int((reach[:, 0] & _COLUMN_MASK).max(initial=0))
        )
        depth = max(_BAI_DEPTH, -(-last_window.bit_length() // 3))
        is_bai = depth == _BAI_DEPTH and not csi
        counts = self._counts.reshape(-1, 2).tolist()
        limits = np.arange(len(counts) + 1) << _CONTIG_SHIFT
        chunk_at, reach_at = (np.searchsorted(table[:, 0], limits).tolist() for table in (chunks, reach))
        contigs = (
            _encode_contig(
                chunks[chunk_at[n] : chunk_at[n + 1]],
                reach[reach_at[n] : reach_at[n + 1]],
                counts[n],
                depth,
                is_bai,
            )
            for n in range(len(counts))
        )
        body = b"".join([struct.pack("<i", len(counts)), *contigs, struct.pack("<Q", self._unplaced)])
        if is_bai:
            return ".bai", b"BAI\1" + body
        content = b"CSI\1" + struct.pack("<iii", _WINDOW_BITS, depth, 0) + body
        return ".csi", bgzf.compress_whole(content, _CSI_LEVEL) + bgzf.END_BLOCK


def _encode_contig(chunks: Ints, reach: Ints, counts: list[int], depth: int, is_bai: bool) -> bytes:
    if not len(chunks):
        return bytes(8 if is_bai else 4)
    # For each window, the first record that gets that far.
    windows = reach[:, 0] & _COLUMN_MASK
    linear = reach[np.searchsorted(windows, np.arange(windows[-1] + 1)), 1]

    def encode_bin(number: int, first_window: int, spans: Ints) -> bytes:
        lowest = b"" if is_bai else struct.pack("<Q", linear[first_window] if first_window >= 0 else 0)
        return (
            struct.pack("<I", number) + lowest + struct.pack("<i", len(spans)) + spans.astype("<u8").tobytes()
        )

    bins, firsts = np.unique(chunks[:, 0], return_index=True)
    heights, columns = bins >> _HEIGHT_SHIFT & 0xFF, bins & _COLUMN_MASK
    numbers, first_windows = bin_numbers(heights, columns, depth).tolist(), (columns << 3 * heights).tolist()
    encoded = list(map(encode_bin, numbers, first_windows, np.split(chunks[:, 1:], firsts[1:])))
    # One more bin, past the real ones, holds the contig's span and its counts, for `samtools idxstats`.
    totals = np.array([[chunks[:, 1].min(), chunks[:, 2].max()], counts])
    encoded.append(encode_bin((8 ** (depth + 1) - 1) // 7 + 1, -1, totals))
    tail = struct.pack("<i", len(linear)) + linear.astype("<u8").tobytes() if is_bai else b""
    return b"".join([struct.pack("<i", len(encoded)), *encoded, tail])
