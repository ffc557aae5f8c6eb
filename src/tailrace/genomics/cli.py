"""`tailrace genomics`."""

from __future__ import annotations

import sys
from typing import Annotated, Literal

import typer

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.duplicates.metrics import samtools_text
from tailrace.genomics.flags import (
    Format,
    Input,
    Lexicographical,
    Mates,
    Natural,
    NoProgram,
    OptionalOutput,
    Output,
    Temporary,
    Uncompressed,
    WriteIndex,
    as_samtools,
    ordered,
)
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk import UsageError
from tailrace.sdk.cli import ReportFile, command_group, conclude, progress_bar, show_log, with_options
from tailrace.sdk.resources import keep_freed_memory
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import locate

app = command_group(
    "Align, sort, merge and mark sequencing reads.\n\n"
    "Inputs are BAM, SAM, CRAM, FASTQ or AGD, as a path, a URL, or - for standard input."
    " An output's name tells its format, and - is BAM on standard output.\n\n"
    "\b\nExample:\n  tailrace genomics markdup aligned.bam -o final.bam"
)

_STANDARD_NAMES = ("-", "/dev/stdout", "/dev/stderr")
_READING = ["threads", "reference", "encoding"]
_WRITING = [*_READING, "memory", "level", "chunk_rows", "log_goodput", "quality_offset"]
_MARKING = ["by_library", "barcode_tag", "optical_distance", "mark_supplementary", "accept"]
_ALIGNING = [
    "aligner",
    "batch_bases",
    "chunk_batches",
    "aligner_arguments",
    "platform",
    "trim",
    "alt_contigs",
    "accept",
]


@app.callback()
def _group() -> None:
    show_log()
    keep_freed_memory()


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
        str | None,
        typer.Option(metavar="ID", help="Default: the sample, with the reads' flowcell and lane."),
    ] = None,
    output_format: Format = None,
    uncompressed: Uncompressed = False,
    no_program: NoProgram = False,
    report: ReportFile = None,
) -> None:
    """Trim reads if they need it, and align them with bwa, minimap2 or snap.

    The index of REF is built once, in ~/.cache/tailrace.

    \b
    Example:
      tailrace genomics align genome.fa s1_R1.fastq.gz s1_R2.fastq.gz -o s1.bam --aligner snap
    """
    files, options = [reads, mates] if mates else [reads], as_samtools(options, uncompressed)
    with progress_bar() as meter:
        summary = genomics.align(
            reference,
            files,
            output,
            options,
            sample=sample,
            read_group=read_group,
            output_format=output_format,
            meter=meter,
        )
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def sort(
    options: GenomicsOptions,
    source: Annotated[str | None, typer.Argument(metavar="[IN]", help="Default: standard input.")] = None,
    output: OptionalOutput = None,
    natural: Natural = False,
    lexicographical: Lexicographical = False,
    write_index: WriteIndex = False,
    output_format: Format = None,
    uncompressed: Uncompressed = False,
    no_program: NoProgram = False,
    temporary: Temporary = None,
    report: ReportFile = None,
) -> None:
    """Sort by coordinate or by name, in samtools' order. What does not fit in -m spills to $TMPDIR.

    Without -o, the result goes to standard output.

    \b
    Example:
      tailrace genomics sort aligned.bam -o sorted.bam -@ 8 -m 4G --write-index
    """
    if (source is None and sys.stdin.isatty()) or (output is None and sys.stdout.isatty()):
        raise UsageError("name the input and the output, as in: sort in.bam -o out.bam")
    options = as_samtools(ordered(options, natural, lexicographical), uncompressed, temporary)
    with progress_bar() as meter:
        summary = genomics.sort(
            source or "-",
            output or "-",
            options,
            index=write_index,
            output_format=output_format,
            add_program=not no_program,
            meter=meter,
        )
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def merge(
    sources: Annotated[
        list[str], typer.Argument(metavar="IN...", help="Sorted files. Without -o, OUT comes first.")
    ],
    options: GenomicsOptions,
    output: OptionalOutput = None,
    natural: Natural = False,
    lexicographical: Lexicographical = False,
    groups: Annotated[bool, typer.Option("-c", help="Combine the read groups that share an id.")] = False,
    programs: Annotated[bool, typer.Option("-p", help="Combine the programs that share an id.")] = False,
    overwrite: Annotated[bool, typer.Option("-f", help="Replace an OUT that is named without -o.")] = False,
    write_index: WriteIndex = False,
    output_format: Format = None,
    uncompressed: Uncompressed = False,
    no_program: NoProgram = False,
    temporary: Temporary = None,
    report: ReportFile = None,
) -> None:
    """Merge sorted files and unite their headers. An input that is out of order is an error.

    \b
    Example:
      tailrace genomics merge -o sample.bam lane1.bam lane2.bam
    """
    if output is None:
        output, *sources = sources
        if locate(output).exists() and not overwrite:
            raise UsageError(
                f"{output}: this would be the output, and it exists. Name the output with -o, or add -f."
            )
    options = as_samtools(ordered(options, natural, lexicographical), uncompressed, temporary)
    with progress_bar() as meter:
        summary = genomics.merge(
            sources,
            output,
            options,
            index=write_index,
            combine_read_groups=groups,
            combine_programs=programs,
            output_format=output_format,
            add_program=not no_program,
            meter=meter,
        )
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=[*_WRITING, *_MARKING])
def markdup(
    source: Input,
    options: GenomicsOptions,
    named_output: Annotated[str | None, typer.Argument(metavar="[OUT]", help="The same as -o.")] = None,
    output: OptionalOutput = None,
    remove: Annotated[bool, typer.Option("-r", help="Leave the duplicates out.")] = False,
    clear: Annotated[bool, typer.Option("-c", help="Old duplicate flags are always cleared.")] = False,
    by_name: Annotated[
        bool, typer.Option("--barcode-name", help="UMIs in names are used by default.")
    ] = False,
    print_counts: Annotated[
        bool, typer.Option("-s", help="Print samtools' counts on standard error.")
    ] = False,
    counts_file: Annotated[
        str | None, typer.Option("-f", metavar="FILE", help="Write those counts to a file.")
    ] = None,
    write_index: Annotated[
        bool, typer.Option("--write-index", help="BAM and CRAM always get their index.")
    ] = False,
    output_format: Format = None,
    uncompressed: Uncompressed = False,
    no_program: NoProgram = False,
    temporary: Temporary = None,
    report: ReportFile = None,
) -> None:
    """Sort by coordinate and flag duplicates as samtools does. IN may be in any order, and needs no fixmate.

    Beside X.bam go its index, X.flagstat, X.stats, X.idxstats, X.coverage and X.markdup.metrics.

    \b
    Example:
      tailrace genomics markdup aligned.bam -o final.bam -d 2500 --barcode-tag RX --report final.html
    """
    target = output or named_output
    if target is None or (output and named_output):
        raise UsageError("name the output once, with -o OUT.")
    if (
        counts_file
        and counts_file != "-"
        and locate(counts_file).resolve() in (locate(source).resolve(), locate(target).resolve())
    ):
        raise UsageError(f"-f {counts_file}: the counts need a file of their own.")
    options = as_samtools(options, uncompressed, temporary)
    with progress_bar() as meter:
        summary = genomics.markdup(
            source,
            target,
            options,
            remove=remove,
            output_format=output_format,
            add_program=not no_program,
            meter=meter,
        )
    counts = samtools_text(summary.details["samples"][0]["libraries"], summary.rows_out)
    if counts_file and counts_file not in _STANDARD_NAMES:
        write_bytes(locate(counts_file), counts.encode())
    elif counts_file or print_counts:
        print(counts, file=sys.stdout if counts_file in _STANDARD_NAMES[:2] else sys.stderr)
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=["threads"])
def index(
    source: Annotated[str, typer.Argument(metavar="IN", help="A BAM or CRAM file, sorted by coordinate.")],
    options: GenomicsOptions,
    named_output: Annotated[str | None, typer.Argument(metavar="[INDEX]", help="The same as -o.")] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="INDEX", help="Default: IN.bai, IN.csi or IN.crai."),
    ] = None,
    bai: Annotated[
        bool, typer.Option("--bai", "-b", help="BAI, which is the default where it is enough.")
    ] = False,
    csi: Annotated[
        bool, typer.Option("--csi", "-c", help="CSI, which also holds contigs past 512 Mb.")
    ] = False,
) -> None:
    """Index a BAM or CRAM file.

    \b
    Example:
      tailrace genomics index sorted.bam
    """
    genomics.index(source, output or named_output, options, csi=csi)


@app.command()
@with_options(GenomicsOptions, only=_READING)
def flagstat(
    source: Input,
    options: GenomicsOptions,
    layout: Annotated[
        Literal["default", "tsv", "json"],
        typer.Option("--output-fmt", "-O", case_sensitive=False, help="The layout."),
    ] = "default",
    report: ReportFile = None,
) -> None:
    """Print the counts of samtools flagstat, in its layout.

    \b
    Example:
      tailrace genomics flagstat final.bam
    """
    from tailrace.genomics.measures.flagstat import flagstat_text

    with progress_bar() as meter:
        summary = genomics.flagstat(source, options, meter=meter)
    print(flagstat_text(summary.details["samples"][0]["flagstat"], layout), end="")
    conclude(PIPELINE, summary, report)


@app.command()
@with_options(GenomicsOptions, only=_READING)
def stats(source: Input, options: GenomicsOptions) -> None:
    """Print the summary numbers and insert sizes of samtools stats, in its layout.

    \b
    Example:
      tailrace genomics stats final.bam > final.stats
    """
    with progress_bar() as meter:
        text = genomics.stats(source, options, meter=meter)
    print(text, end="")


@app.command()
@with_options(GenomicsOptions, only=_READING)
def idxstats(source: Input, options: GenomicsOptions) -> None:
    """Print each contig's length and its mapped and unmapped records, as samtools idxstats does.

    \b
    Example:
      tailrace genomics idxstats final.bam
    """
    with progress_bar() as meter:
        text = genomics.idxstats(source, options, meter=meter)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


@app.command()
@with_options(GenomicsOptions, only=_WRITING)
def convert(
    source: Input,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            "-1",
            metavar="OUT",
            help="Ends in .bam, .sam, .cram, .fastq(.gz), .agd or .json.",
        ),
    ],
    options: GenomicsOptions,
    mates: Mates = None,
    mate_output: Annotated[
        str | None, typer.Option("--mate-output", "-2", metavar="FASTQ", help="Write second mates here.")
    ] = None,
    single_output: Annotated[
        str | None,
        typer.Option(
            "--single-output",
            "-s",
            metavar="FASTQ",
            help="With -2, write reads with no mate here. Default: beside OUT.",
        ),
    ] = None,
    reference_file: Annotated[
        str | None, typer.Option("-T", metavar="FASTA", help="The same as --reference, as in samtools view.")
    ] = None,
    output_format: Format = None,
    uncompressed: Uncompressed = False,
    no_program: NoProgram = False,
    report: ReportFile = None,
) -> None:
    """Convert between FASTQ, BAM, SAM, CRAM and AGD. BAM to AGD and back loses nothing.

    X.agd is a folder with a whole AGD dataset; X.json is its metadata, with the chunks beside it.

    \b
    Example:
      tailrace genomics convert final.bam -o final.agd
      tailrace genomics convert by-name.bam -o s1_R1.fastq.gz -2 s1_R2.fastq.gz -s s1_singles.fastq.gz
    """
    files, options = [source, mates] if mates else [source], as_samtools(options, uncompressed)
    options = options.model_copy(update={"reference": reference_file or options.reference})
    with progress_bar() as meter:
        summary = genomics.convert(
            files,
            output,
            options,
            mate_output=mate_output,
            single_output=single_output,
            output_format=output_format,
            meter=meter,
        )
    conclude(PIPELINE, summary, report)
