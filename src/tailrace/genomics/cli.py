"""`tailrace genomics`."""

from __future__ import annotations

from typing import Annotated

import typer

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk import UsageError
from tailrace.sdk.cli import ReportFile, command_group, conclude, progress_bar, show_log, with_options

app = command_group(
    "Align, sort, merge and mark sequencing reads.\n\n"
    "Inputs are BAM, SAM, CRAM, FASTQ or AGD, as a path, a URL, or - for standard input."
    " An output's name tells its format, and - is BAM on standard output.\n\n"
    "\b\nExample:\n  tailrace genomics markdup aligned.bam -o final.bam"
)

_READING = ["threads", "reference", "encoding"]
_WRITING = [*_READING, "memory", "level", "chunk_rows", "log_goodput"]
_ALIGNING = ["batch_bases", "chunk_batches", "aligner_arguments", "platform"]

Input = Annotated[str, typer.Argument(metavar="IN", help="A file of reads, or - for standard input.")]
Mates = Annotated[str | None, typer.Argument(metavar="[R2]", help="A FASTQ file of second mates.")]
Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="OUT", help="The file to write: .bam, .sam, .cram, .agd or .json."
    ),
]
Natural = Annotated[bool, typer.Option("-n", help="By name, with numbers in their natural order.")]
Lexicographical = Annotated[bool, typer.Option("-N", help="By name, byte by byte.")]
WriteIndex = Annotated[
    bool, typer.Option("--write-index", help="Also write OUT.bai, or OUT.csi for long contigs.")
]


@app.callback()
def _group() -> None:
    show_log()


def _ordered(options: GenomicsOptions, natural: bool, lexicographical: bool) -> GenomicsOptions:
    if natural and lexicographical:
        raise UsageError("choose one of -n and -N.")
    order = "natural" if natural else "lexicographical" if lexicographical else "coordinate"
    return options.model_copy(update={"order": order})


@app.command()
@with_options(GenomicsOptions, only=[*_WRITING, *_ALIGNING], without=["reference"])
def align(
    reference: Annotated[str, typer.Argument(metavar="REF", help="The reference genome, as FASTA.")],
    reads: Annotated[str, typer.Argument(metavar="R1", help="FASTQ, perhaps interleaved; or BAM or AGD.")],
    output: Output,
    options: GenomicsOptions,
    mates: Mates = None,
    sample: Annotated[str | None, typer.Option(metavar="NAME", help="Default: from the file's name.")] = None,
    read_group: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: from the file's name.")
    ] = None,
    report: ReportFile = None,
) -> None:
    """Align reads with bwa mem. If REF has no bwa index, one is built in ~/.cache/tailrace.

    \b
    Example:
      tailrace genomics align genome.fa s1_R1.fastq.gz s1_R2.fastq.gz -o s1.bam
    """
    files = [reads, mates] if mates else [reads]
    with progress_bar() as meter:
        summary = genomics.align(
            reference, files, output, options, sample=sample, read_group=read_group, meter=meter
        )
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def sort(
    source: Input,
    output: Output,
    options: GenomicsOptions,
    natural: Natural = False,
    lexicographical: Lexicographical = False,
    write_index: WriteIndex = False,
    report: ReportFile = None,
) -> None:
    """Sort by coordinate or by name, in samtools' order. What does not fit in -m spills to $TMPDIR.

    \b
    Example:
      tailrace genomics sort aligned.bam -o sorted.bam -@ 8 -m 4G --write-index
    """
    options = _ordered(options, natural, lexicographical)
    with progress_bar() as meter:
        summary = genomics.sort(source, output, options, index=write_index, meter=meter)
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def merge(
    sources: Annotated[list[str], typer.Argument(metavar="IN...", help="Sorted files.")],
    output: Output,
    options: GenomicsOptions,
    natural: Natural = False,
    lexicographical: Lexicographical = False,
    groups: Annotated[bool, typer.Option("-c", help="Take read groups with one id for the same.")] = False,
    programs: Annotated[bool, typer.Option("-p", help="Take programs with one id for the same.")] = False,
    write_index: WriteIndex = False,
    report: ReportFile = None,
) -> None:
    """Merge sorted files and unite their headers. An input that is out of order is an error.

    \b
    Example:
      tailrace genomics merge -o sample.bam lane1.bam lane2.bam
    """
    options = _ordered(options, natural, lexicographical)
    with progress_bar() as meter:
        summary = genomics.merge(
            sources,
            output,
            options,
            index=write_index,
            combine_read_groups=groups,
            combine_programs=programs,
            meter=meter,
        )
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def markdup(source: Input, output: Output, options: GenomicsOptions, report: ReportFile = None) -> None:
    """Sort by coordinate and flag duplicates as samtools does. IN may be in any order, and needs no fixmate.

    Beside X.bam go its index, X.flagstat and X.coverage.

    \b
    Example:
      tailrace genomics markdup aligned.bam -o final.bam --report final.html
    """
    with progress_bar() as meter:
        summary = genomics.markdup(source, output, options, meter=meter)
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_READING)
def flagstat(source: Input, options: GenomicsOptions, report: ReportFile = None) -> None:
    """Print the counts of samtools flagstat, in its layout.

    \b
    Example:
      tailrace genomics flagstat final.bam
    """
    from tailrace.genomics.measures.flagstat import flagstat_text

    with progress_bar() as meter:
        summary = genomics.flagstat(source, options, meter=meter)
    print(flagstat_text(summary.details["samples"][0]["flagstat"]), end="")
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def convert(
    source: Input,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Ends in .bam, .sam, .cram, .fastq(.gz), .agd or .json."
        ),
    ],
    options: GenomicsOptions,
    mates: Mates = None,
    mate_output: Annotated[
        str | None, typer.Option("--mate-output", "-2", metavar="FASTQ", help="Write second mates here.")
    ] = None,
    report: ReportFile = None,
) -> None:
    """Convert between FASTQ, BAM, SAM, CRAM and AGD. BAM to AGD and back loses nothing.

    X.agd is a folder with a whole AGD dataset; X.json is its metadata, with the chunks beside it.

    \b
    Example:
      tailrace genomics convert final.bam -o final.agd
      tailrace genomics convert by-name.bam -o s1_R1.fastq.gz -2 s1_R2.fastq.gz
    """
    files = [source, mates] if mates else [source]
    with progress_bar() as meter:
        summary = genomics.convert(files, output, options, mate_output=mate_output, meter=meter)
    conclude(PIPELINE, summary, report)
