"""The flags that several commands share, most of them samtools' own."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tailrace.genomics.options import GenomicsOptions
from tailrace.sdk import UsageError

Input = Annotated[str, typer.Argument(metavar="IN", help="A file of reads, or - for standard input.")]
Mates = Annotated[str | None, typer.Argument(metavar="[R2]", help="A FASTQ file of second mates.")]
_OUTPUT_HELP = "The file to write: .bam, .sam, .cram, .agd or .json."
Output = Annotated[str, typer.Option("--output", "-o", metavar="OUT", help=_OUTPUT_HELP)]
OptionalOutput = Annotated[str | None, typer.Option("--output", "-o", metavar="OUT", help=_OUTPUT_HELP)]
Format = Annotated[
    str | None,
    typer.Option(
        "--output-format",
        "--output-fmt",
        "-O",
        metavar="FORMAT",
        help="bam, sam or cram, perhaps with settings, as in bam,level=1. Default: by the output's name.",
    ),
]
Uncompressed = Annotated[bool, typer.Option("-u", help="Do not compress: the same as -l 0.")]
NoProgram = Annotated[bool, typer.Option("--no-PG", help="Add no @PG line of Tailrace's to the header.")]
Temporary = Annotated[
    str | None,
    typer.Option("-T", metavar="PREFIX", help="Keep temporary files in this folder, or in this name's."),
]
Natural = Annotated[bool, typer.Option("-n", help="By name, with numbers in their natural order.")]
Lexicographical = Annotated[bool, typer.Option("-N", help="By name, byte by byte.")]
WriteIndex = Annotated[
    bool, typer.Option("--write-index", help="Also write OUT.bai, OUT.csi for long contigs, or OUT.crai.")
]


def ordered(options: GenomicsOptions, natural: bool, lexicographical: bool) -> GenomicsOptions:
    if natural and lexicographical:
        raise UsageError("choose one of -n and -N.")
    order = "natural" if natural else "lexicographical" if lexicographical else "coordinate"
    return options.model_copy(update={"order": order})


def as_samtools(
    options: GenomicsOptions, uncompressed: bool, temporary: str | None = None
) -> GenomicsOptions:
    """Apply samtools' -u and -T."""
    if temporary:
        folder = Path(temporary) if Path(temporary).is_dir() else Path(temporary).parent
        if not folder.is_dir():
            raise UsageError(f"-T {temporary}: the folder {folder} does not exist.")
        tempfile.tempdir = str(folder.absolute())
    return options.model_copy(update={"level": 0}) if uncompressed else options
