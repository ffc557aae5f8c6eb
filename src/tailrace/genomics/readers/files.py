"""Open any file of reads, whose format is told by its content."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from tailrace.genomics.agd.datasets import read_agd
from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.readers import bam, bgzf, cram, fastq, htslib
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.readers.qualities import with_phred_scores
from tailrace.genomics.readers.streams import (
    chunks_of,
    chunks_of_pipe,
    is_pipe,
    peeked,
)
from tailrace.genomics.records.batches import Reads
from tailrace.genomics.records.comment_tags import with_comment_tags
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.compressed import as_stream, compression_of, decompressed_blocks
from tailrace.sdk.storage.locations import Location, file_info
from tailrace.sdk.text import detect_encoding

_SAM_START = re.compile(rb"@(HD|SQ|RG|PG|CO)\t|[^@\t\n]+\t\d+\t")


def is_agd(path: Location) -> bool:
    return not is_pipe(path) and (path.suffix.lower() == ".json" or path.is_dir())


def holds_reads(path: Location) -> bool:
    if is_pipe(path):
        return True
    if path.is_dir():
        return any(path.glob("*.json"))
    head = next(chunks_of(path), b"")
    return (
        bool(kind_of(path.name)) or is_bam(head) or head.startswith(b"CRAM") or bool(_SAM_START.match(head))
    )


def is_bam(head: bytes) -> bool:
    return _inflated_start(head, len(bam.MAGIC)) == bam.MAGIC


def is_cram(path: Location) -> bool:
    """Whether it is a file of CRAM 3, which can be cut and read more than once."""
    return not is_pipe(path) and path.is_file() and next(chunks_of(path), b"").startswith(cram.MAGIC)


def _inflated_start(head: bytes, size: int) -> bytes:
    with suppress(InputError):
        return bgzf.BlockReader("", iter([head])).read(size)
    return b""


def _is_bgzf_fastq(head: bytes) -> bool:
    start = _inflated_start(head, len(b"@HD\t"))
    return start.startswith(b"@") and not _SAM_START.match(start)


def stored_size(path: Location) -> int | None:
    """How many bytes reading it will count. None for a pipe."""
    if is_pipe(path):
        return None
    if not is_agd(path):
        if not path.exists():
            raise InputError(path, "no such file.")
        return file_info(path).size
    return sum(file_info(file).size for file in Dataset.open(path).files() if file.exists())


@contextmanager
def open_reads(
    files: Sequence[Location],
    runtime: Runtime,
    *,
    label: str = "",
    parses_comments: bool = True,
    detail: htslib.Detail = "all",
) -> Iterator[Reads]:
    """One file, or the two FASTQ files of a paired lane.

    `label` stands for the file in the names that a CRAM file's nameless reads get. With `parses_comments`,
    SAM tags in FASTQ comments become tags. `detail` says how much of a CRAM file is decoded.
    """
    with _open(files, runtime, label or files[0].name, detail) as reads:
        is_parsed = reads.is_bare and parses_comments
        yield replace(reads, batches=map(with_comment_tags, reads.batches)) if is_parsed else reads


@contextmanager
def _open(files: Sequence[Location], runtime: Runtime, label: str, detail: htslib.Detail) -> Iterator[Reads]:
    path = files[0]
    if len(files) == 1 and is_agd(path):
        yield read_agd(Dataset.open(path), runtime)
        return
    (kind, chunks), *mates = (_content(file, runtime) for file in files)
    if mates:
        if kind != "fastq" or mates[0][0] != "fastq":
            raise InputError(files[kind == "fastq"], "not a FASTQ file, which both files of a pair must be.")
        yield with_phred_scores(fastq.read_mates(path, chunks, files[1], mates[0][1]), runtime.quality_offset)
    elif kind == "bam":
        yield bam.read_bam(path, chunks, runtime.threads)
    elif kind == "fastq":
        yield with_phred_scores(fastq.read_fastq(path, chunks), runtime.quality_offset)
    else:
        opened = (
            htslib.open_sam(path, chunks, runtime)
            if kind == "sam"
            else htslib.open_binary(path, chunks, runtime, label, detail=detail)
        )
        with opened as reads:
            yield reads


def _content(path: Location, runtime: Runtime) -> tuple[str, Iterator[bytes]]:
    """A file's format, and its bytes as that format's reader wants them."""
    head, chunks = peeked(chunks_of_pipe(path) if is_pipe(path) else chunks_of(path, runtime.meter), b"")
    if is_bam(head):
        return "bam", chunks
    # Illumina's converter writes FASTQ as BGZF with no end block, so that is read as any other gzip.
    if bgzf.block_size(head) and not _is_bgzf_fastq(head):
        blocks = bgzf.BlockReader(path, chunks).rest(runtime.threads)
        head, chunks = peeked(filter(None, (stretch[bgzf.HEADROOM :].tobytes() for stretch in blocks)), b"")
    elif compression_of(head):
        head, chunks = peeked(decompressed_blocks(path, as_stream(chunks)), b"")
    if head.startswith((b"CRAM\x02", b"CRAM\x03", b"CRAM\x04", bam.MAGIC)):
        return "binary", chunks
    if (encoding := runtime.encoding or detect_encoding(head)) != "utf_8":
        head, chunks = peeked((text.encode() for text in codecs.iterdecode(chunks, encoding, "replace")), b"")
    start = head.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n")
    if start != head:
        chunks = (chunk if number else start for number, chunk in enumerate(chunks))
    if _SAM_START.match(start):
        return "sam", chunks
    if start.startswith(b"@") or (not start and kind_of(path.name) == "fastq"):
        return "fastq", chunks
    raise InputError(path, "not BAM, SAM, CRAM or FASTQ, plain or compressed." if start else "it is empty.")
