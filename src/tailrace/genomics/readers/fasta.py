"""A reference genome, read as a stream."""

from __future__ import annotations

from collections.abc import Iterator

from tailrace.sdk import InputError
from tailrace.sdk.compressed import open_decompressed
from tailrace.sdk.storage.locations import COPY_BYTES, Location, file_info


def fasta_pieces(path: Location) -> Iterator[tuple[str, int, bytes]]:
    """A contig's name, a position in it, and the bases from there on. Each contig has at least one piece."""
    name, position, is_first = "", 0, True
    with open_decompressed(path) as fasta:
        while block := fasta.read(COPY_BYTES):
            if is_first and not block.lstrip().startswith(b">"):
                raise InputError(path, "not a FASTA file, which starts with >.", "line 1")
            if block.rfind(b">") > block.rfind(b"\n"):
                block += fasta.readline()
            for number, piece in enumerate((b"\n" + block).split(b"\n>")):
                if number:
                    title, _, piece = piece.partition(b"\n")
                    name, position = b"".join(title.split()[:1]).decode(errors="surrogateescape"), 0
                    is_first = False
                if not is_first:
                    bases = piece.translate(None, b"\r\n \t")
                    yield name, position, bases
                    position += len(bases)


def fasta_contigs(path: Location) -> dict[str, int]:
    """Each contig's length. A .fai file is believed if it is not older than the FASTA file."""
    index = path.with_name(f"{path.name}.fai")
    if index.exists() and file_info(index).modified >= file_info(path).modified:
        rows = [line.split("\t") for line in index.read_bytes().decode(errors="surrogateescape").splitlines()]
        if rows and all(row[1:] and row[1].isdecimal() for row in rows):
            return {row[0]: int(row[1]) for row in rows}
    return {name: position + len(bases) for name, position, bases in fasta_pieces(path)}
