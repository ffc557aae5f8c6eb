"""SAM and CRAM, which pysam's htslib turns to and from BAM.

It runs as a child process: there it needs no GIL, its messages can be read, and a crash on a
damaged file is an error like any other.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, Literal, TypeAlias

from tailrace.genomics.readers import bgzf, cram
from tailrace.genomics.readers.bam import plain_bam, read_bam
from tailrace.genomics.readers.streams import chunks_of, through_program
from tailrace.genomics.records.batches import MAX_RECORD_BYTES, Reads
from tailrace.genomics.records.header import value_of
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError, local_copy
from tailrace.sdk.compressed import compression_of, open_decompressed
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location, read_range

_SAMTOOLS = """
import os, sys, pysam
try:
    command = getattr(pysam, sys.argv[1])
    if sys.argv[1] == "flagstat":  # It has no -o.
        print(command(*sys.argv[2:]), end="")
    else:
        command("-o", f"/dev/fd/{os.dup(1)}", *sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value.partition("stderr=")[2])
"""
#: Have glibc reuse the buffers of each container. Mapping them anew takes a third of the time of counting.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
_NEEDS_REFERENCE = (
    "its bases cannot be decoded without the FASTA file that it was made with."
    " Name that file with the option `reference`."
)
#: How much of a CRAM file's records is decoded: all; flags and places; or those with names and tags.
Detail: TypeAlias = Literal["all", "flags", "labels"]
#: htslib's bits for the flag, the contig, the position, MAPQ and the mate's contig; and for names and tags.
_FIELDS = {"flags": 0x5E, "labels": 0x5E | 0x1801}
_LONGEST_LABEL = 200
_LOGGED = re.compile(r"^\[[EW]::\w+\] (.*)$", re.MULTILINE)


def samtools(
    source: object, arguments: Sequence[str], chunks: Iterator[bytes], runtime: Runtime
) -> AbstractContextManager[Iterator[bytes]]:
    """Run a command of samtools, and yield its output. `source` names the input in errors."""

    def on_exit(status: int, messages: str) -> None:
        logged = list(dict.fromkeys(_LOGGED.findall(messages)))
        if status and re.search("fetch reference|MD5 checksum reference", messages):
            raise InputError(source, _NEEDS_REFERENCE)
        if status and "too large for BAM format" in messages:
            raise InputError(
                source, "it has a position past 2,147,483,647, which is the limit of BAM and of Tailrace."
            )
        if status and arguments[0] == "index":
            cause = "; ".join(logged[:2]) or messages.strip()
            raise InputError(
                source, f"it cannot be indexed: {cause}. It must be whole, and sorted by coordinate."
            )
        if status:
            line = re.search(r"at line (\d+)", messages)
            causes = [text for text in logged if "Parse error at" not in text][-2:]
            cause = "; ".join(causes) or "it is damaged, or not in this format"
            raise InputError(source, f"not valid SAM or CRAM: {cause}.", line and f"line {line[1]}")
        runtime.warnings.extend(f"{source}: {text}" for text in logged[:3])

    # Left unset, older versions of htslib fetch references from a public server.
    environment = {"REF_PATH": str(runtime.scratch / "%s")} | _KEEP_FREED_MEMORY | dict(os.environ)
    return through_program([sys.executable, "-P", "-c", _SAMTOOLS, *arguments], chunks, on_exit, environment)


def view(
    source: object, arguments: Sequence[str], chunks: Iterator[bytes], runtime: Runtime
) -> AbstractContextManager[Iterator[bytes]]:
    return samtools(source, ["view", "--no-PG", *arguments, "-"], chunks, runtime)


def thread_arguments(runtime: Runtime) -> list[str]:
    """For CRAM, where htslib's main thread mostly waits for the others."""
    return ["-@", str(runtime.threads * (runtime.threads > 1))]


def count_cram_flags(path: Location, runtime: Runtime) -> list[list[int]]:
    """The passed and failed records of each line of flagstat. Passing them as BAM would be slower."""
    chunks = checked_cram_end(path, chunks_of(path, runtime.meter))
    with samtools(
        path, ["flagstat", "-O", "tsv", *thread_arguments(runtime), "-"], chunks, runtime
    ) as output:
        lines = b"".join(output).splitlines()
    return [list(map(int, line.split(b"\t")[:2])) for line in lines if not line.endswith(b"%")]


def write(file: BinaryIO, reads: Reads, arguments: Sequence[str], runtime: Runtime) -> None:
    with view(reads.source, arguments, plain_bam(reads.header, reads.batches), runtime) as output:
        file.writelines(output)


@contextmanager
def open_sam(source: object, chunks: Iterator[bytes], runtime: Runtime) -> Iterator[Reads]:
    with view(source, ["-u"], _tidy_lines(source, chunks), runtime) as output:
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
def open_binary(
    source: Location, chunks: Iterator[bytes], runtime: Runtime, label: str, *, detail: Detail
) -> Iterator[Reads]:
    """CRAM, or anything else that htslib knows by its first bytes. Reads with no name get `label:number`.

    With less than all `detail`, records are decoded sooner, and need no reference.
    """
    with_bases = detail == "all"
    with linked_reference(runtime) if with_bases else nullcontext() as fasta:
        if runtime.confined and with_bases:
            _refuse_named_files(source, fasta, runtime)
        arguments = ["-u", *thread_arguments(runtime), *(["-T", str(fasta)] if fasta else [])]
        prefix = re.sub(r"[^\w.+-]", "_", label, flags=re.ASCII)[-_LONGEST_LABEL:]
        arguments += ["--input-fmt-option", f"name_prefix={prefix}"]
        if not with_bases:
            arguments += ["--input-fmt-option", f"required_fields={_FIELDS[detail]}"]
            arguments += ["--input-fmt-option", "decode_md=0"]
        with view(source, arguments, checked_cram_end(source, chunks), runtime) as output:
            yield read_bam(source, output, 1)


def checked_cram_end(source: object, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In a stream, htslib takes a CRAM file that was cut between containers for a whole one."""
    head = tail = b""
    for chunk in chunks:
        head, tail = head or chunk[:6], (tail + chunk[-cram.END_BYTES :])[-cram.END_BYTES :]
        yield chunk
    if head.startswith(b"CRAM") and head != b"CRAM\2\0" and b"EOF" not in tail:
        raise InputError(source, "the end-of-file container is missing, so the file is cut short.")


def _refuse_named_files(source: Location, fasta: Path | None, runtime: Runtime) -> None:
    """For a contig that `fasta` lacks, htslib opens and indexes whatever file the header names."""
    import pysam

    with view(source, ["-u", "-H"], chunks_of(source), runtime) as output:
        lines = read_bam(source, output, 1).header.of_kind("SQ")
    try:
        known = set(pysam.FastaFile(str(fasta)).references if fasta else [])
    except (OSError, ValueError):
        raise InputError(runtime.reference, "not a FASTA file.") from None
    for line in lines:
        if value_of(line, "UR") and value_of(line, "SN") not in known:
            raise InputError(source, _NEEDS_REFERENCE, f"contig {shown(value_of(line, 'SN'))}")


@contextmanager
def linked_reference(runtime: Runtime) -> Iterator[Path | None]:
    """The reference under a name of ours, since htslib writes an index beside it."""
    if runtime.reference is None:
        yield None
        return
    with local_copy(runtime.reference) as fasta, tempfile.TemporaryDirectory(dir=runtime.scratch) as folder:
        linked, head = Path(folder, "reference.fa"), read_range(fasta, 0, 64)
        if compression_of(head) and not bgzf.block_size(head):  # htslib can seek only in bgzip's files.
            with open_decompressed(fasta) as text, linked.open("wb") as plain:
                shutil.copyfileobj(text, plain)
        else:
            for suffix in ("", ".fai", ".gzi"):
                if os.path.exists(f"{fasta}{suffix}"):
                    Path(f"{linked}{suffix}").symlink_to(f"{fasta.absolute()}{suffix}")
        yield linked
