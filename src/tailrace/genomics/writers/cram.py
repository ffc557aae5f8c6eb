"""Write CRAM with htslib."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tailrace.genomics.readers import bam, cram, htslib
from tailrace.genomics.readers.streams import chunks_of
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.header import Header
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.storage.atomic import copy_file
from tailrace.sdk.threads import map_ordered

#: htslib's own default is 3.1, which many tools that are in use cannot read.
_VERSION = "version=3.0"
#: For each piece, htslib starts, loads a contig and tries its codecs. At this size that is a small share.
_PIECE_BYTES = 256 << 20


def write_cram(file: BinaryIO, reads: Reads, settings: Sequence[str], runtime: Runtime) -> None:
    with htslib.linked_reference(runtime) as linked:
        reference = ["-T", _lasting_name(linked, runtime)] if linked else []
        chosen = ",".join(["cram", _VERSION, *([] if linked else ["no_ref=1"]), *settings])
        arguments = ["-O", chosen, *reference]
        if runtime.confined:
            _write_in_pieces(file, reads, arguments, runtime)
        else:
            htslib.write(file, reads, [*arguments, *htslib.thread_arguments(runtime)], runtime)


def _write_in_pieces(file: BinaryIO, reads: Reads, arguments: Sequence[str], runtime: Runtime) -> None:
    """On htslib's threads, the choice of codecs depends on timing, and a run's bytes must not.

    So pieces of a fixed size get one process each, and are joined as `samtools cat` would join them.
    """

    def spooled(folder: Path) -> Iterator[Path]:
        header = reads.header
        for number, parts in itertools.groupby(_numbered(reads.batches), key=lambda part: part[0]):
            if number and header is reads.header:
                header = _with_checksums(reads, arguments, runtime)
            with (folder / f"{number}.bam").open("wb") as spool:
                spool.writelines(bam.plain_bam(header, (records for _, records in parts)))
            yield Path(spool.name)

    def encoded(spool: Path) -> Path:
        with (
            htslib.view(reads.source, arguments, chunks_of(spool), runtime) as output,
            spool.with_suffix(".cram").open("wb") as piece,
        ):
            piece.writelines(output)
        spool.unlink()
        return Path(piece.name)

    end = b""
    with (
        tempfile.TemporaryDirectory(dir=runtime.scratch) as folder,
        closing(piece for piece in map_ordered(encoded, spooled(Path(folder)), runtime.threads, 1)) as pieces,
    ):
        for piece in pieces:
            start, stop = cram.header_end(piece) if end else 0, piece.stat().st_size - cram.END_BYTES
            assert start is not None
            file.writelines(chunks_of(piece, start=start, end=stop))
            end = b"".join(chunks_of(piece, start=stop))
            piece.unlink()
    if end:
        file.write(end)
    else:
        htslib.write(file, reads, arguments, runtime)


def _numbered(batches: Iterable[Records]) -> Iterator[tuple[int, Records]]:
    """Each stretch of records with its piece's number, which does not depend on how batches are cut."""
    place = 0
    for batch in filter(None, batches):
        numbers = (place + batch.starts - batch.offsets[0]) // _PIECE_BYTES
        for start, end in itertools.pairwise(
            [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(batch)]
        ):
            yield int(numbers[start]), batch[start:end]
        place += batch.nbytes


def _with_checksums(reads: Reads, arguments: Sequence[str], runtime: Runtime) -> Header:
    """The header with each contig's M5, for which every piece would otherwise read the whole reference."""
    with (
        htslib.view(reads.source, arguments, bam.plain_bam(reads.header, ()), runtime) as empty,
        htslib.view(reads.source, ["-u", "-H"], empty, runtime) as output,
    ):
        return bam.read_bam(reads.source, output, 1).header


def _lasting_name(linked: Path, runtime: Runtime) -> str:
    """A CRAM file's header records the reference's path, which should outlast the run if it can."""
    import pysam

    own = runtime.reference
    if not isinstance(own, Path) or not linked.is_symlink():
        return str(linked)
    if not os.path.exists(f"{own}.fai"):
        if not os.access(own.parent, os.W_OK):
            return str(linked)
        # htslib would write this index in place, where another shard could read half of it.
        try:
            pysam.FastaFile(str(linked)).close()
        except (OSError, ValueError):
            raise InputError(own, "not a FASTA file whose lines are of one length.") from None
        for suffix in (".gzi", ".fai"):
            if os.path.exists(f"{linked}{suffix}"):
                copy_file(Path(f"{linked}{suffix}"), Path(f"{own}{suffix}"))
    return str(own.absolute())
