"""SAM and CRAM, which pysam's htslib turns to and from BAM.

It runs as a child process: there it needs no GIL, its messages can be read, and a crash on a
damaged file is an error like any other.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from tailrace.genomics.readers.bam import read_bam, stored_bam
from tailrace.genomics.readers.streams import chunks_of, through_program
from tailrace.genomics.records.batches import MAX_RECORD_BYTES, Reads
from tailrace.genomics.records.header import value_of
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError, local_copy
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import Location

_SAMTOOLS = """
import os, sys, pysam
try:
    command = getattr(pysam, sys.argv[1])
    command("-o", f"/dev/fd/{os.dup(1)}", *sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value.partition("stderr=")[2])
"""
_NEEDS_REFERENCE = (
    "its bases cannot be decoded without the FASTA file that it was made with."
    " Name that file with the option `reference`."
)
_CRAM_END_BYTES = 38
_LOGGED = re.compile(r"^\[[EW]::\w+\] (.*)$", re.MULTILINE)


def _view(
    source: object, arguments: Sequence[str], chunks: Iterator[bytes], runtime: Runtime
) -> AbstractContextManager[Iterator[bytes]]:
    def on_exit(status: int, messages: str) -> None:
        logged = list(dict.fromkeys(_LOGGED.findall(messages)))
        if status and re.search("fetch reference|MD5 checksum reference", messages):
            raise InputError(source, _NEEDS_REFERENCE)
        if status:
            line = re.search(r"at line (\d+)", messages)
            causes = [text for text in logged if "Parse error at" not in text][-2:]
            cause = "; ".join(causes) or "it is damaged, or not in this format"
            raise InputError(source, f"not valid SAM or CRAM: {cause}.", line and f"line {line[1]}")
        runtime.warnings.extend(f"{source}: {text}" for text in logged[:3])

    # Left unset, older versions of htslib fetch references from a public server.
    environment = {"REF_PATH": str(runtime.scratch / "%s")} | dict(os.environ)
    command = [sys.executable, "-P", "-c", _SAMTOOLS, "view", "--no-PG", *arguments, "-"]
    return through_program(command, chunks, on_exit, environment)


@contextmanager
def open_sam(source: object, chunks: Iterator[bytes], runtime: Runtime) -> Iterator[Reads]:
    with _view(source, ["-u"], _tidy_lines(source, chunks), runtime) as output:
        yield read_bam(source, output, 1)


def _tidy_lines(source: object, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Drop the empty lines at the end, which htslib refuses, and stop at an endless line."""
    line_bytes, breaks = 0, b""
    for chunk in chunks:
        line_bytes = len(chunk) - at if (at := chunk.rfind(b"\n") + 1) else line_bytes + len(chunk)
        if line_bytes > MAX_RECORD_BYTES:
            raise InputError(source, f"a line is longer than {MAX_RECORD_BYTES >> 20} MiB, the limit.")
        if text := chunk.rstrip(b"\r\n"):
            yield breaks + text
            breaks = chunk[len(text) :]
        else:
            breaks = b"\n"
    yield b"\n"


@contextmanager
def open_binary(source: Location, chunks: Iterator[bytes], runtime: Runtime) -> Iterator[Reads]:
    """CRAM, or anything else that htslib knows by its first bytes."""
    with _reference(runtime) as fasta:
        if runtime.confined:
            _refuse_named_files(source, fasta, runtime)
        arguments = ["-u", "-@", str(runtime.threads - 1), *(["-T", str(fasta)] if fasta else [])]
        with _view(source, arguments, _checked_end(source, chunks), runtime) as output:
            yield read_bam(source, output, 1)


def _checked_end(source: object, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In a stream, htslib takes a CRAM file that was cut between containers for a whole one."""
    head = tail = b""
    for chunk in chunks:
        head, tail = head or chunk[:6], (tail + chunk[-_CRAM_END_BYTES:])[-_CRAM_END_BYTES:]
        yield chunk
    if head.startswith(b"CRAM") and head != b"CRAM\2\0" and b"EOF" not in tail:
        raise InputError(source, "the end-of-file container is missing, so the file is cut short.")


def _refuse_named_files(source: Location, fasta: Path | None, runtime: Runtime) -> None:
    """For a contig that `fasta` lacks, htslib opens and indexes whatever file the header names."""
    import pysam

    with _view(source, ["-u", "-H"], chunks_of(source), runtime) as output:
        lines = read_bam(source, output, 1).header.of_kind("SQ")
    try:
        known = set(pysam.FastaFile(str(fasta)).references if fasta else [])
    except (OSError, ValueError):
        raise InputError(runtime.reference, "not a FASTA file, plain or compressed with bgzip.") from None
    for line in lines:
        if value_of(line, "UR") and value_of(line, "SN") not in known:
            raise InputError(source, _NEEDS_REFERENCE, f"contig {shown(value_of(line, 'SN'))}")


@contextmanager
def _reference(runtime: Runtime) -> Iterator[Path | None]:
    """The reference under a name of ours, since htslib writes an index beside it."""
    if runtime.reference is None:
        yield None
        return
    with local_copy(runtime.reference) as fasta, tempfile.TemporaryDirectory(dir=runtime.scratch) as folder:
        for suffix in ("", ".fai", ".gzi"):
            if os.path.exists(f"{fasta}{suffix}"):
                Path(folder, f"reference.fa{suffix}").symlink_to(f"{fasta.absolute()}{suffix}")
        yield Path(folder, "reference.fa")


def write_sam_or_cram(file: BinaryIO, kind: str, reads: Reads, runtime: Runtime) -> None:
    with _reference(runtime) as fasta:
        own = runtime.reference
        # A CRAM file's header records this path, so it should outlast the run. htslib needs an index there.
        if isinstance(own, Path) and (os.path.exists(f"{own}.fai") or os.access(own.parent, os.W_OK)):
            fasta = own.absolute()
        cram = ["-C", *(["-T", str(fasta)] if fasta else ["--output-fmt-option", "no_ref=1"])]
        arguments = [*(cram if kind == "cram" else ["-h"]), "-@", str(runtime.threads - 1)]
        with _view(reads.source, arguments, stored_bam(reads), runtime) as output:
            for chunk in output:
                file.write(chunk)
