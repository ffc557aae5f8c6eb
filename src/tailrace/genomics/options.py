"""The options of the genomics pipeline and commands."""

from __future__ import annotations

from typing import Literal, TypeAlias

from tailrace.sdk import TextOptions, option

Order: TypeAlias = Literal["coordinate", "natural", "lexicographical"]


class GenomicsOptions(TextOptions):
    reference: str | None = option(
        None, "The reference genome, as FASTA. Needed to align, and to read most CRAM files.", is_path=True
    )
    sample_sheet: str | None = option(
        None,
        "A table that names each file's sample. Default: the partition's samples.csv, if any.",
        is_path=True,
    )
    order: Order = option(
        "coordinate", "By coordinate, or by name: natural is samtools' -n, and lexicographical its -N."
    )
    mark_duplicates: bool = option(True, "Flag duplicates, when sorting by coordinate.")
    by_library: bool = option(
        True, "Reads of different libraries (LB) are never duplicates of each other, as in Picard."
    )
    barcode_tag: str | None = option(
        None,
        "The tag with each read's UMI, such as RX. Duplicates must agree in it.",
        pattern=r"^[A-Za-z][A-Za-z0-9]$",
    )
    optical_distance: int = option(
        0,
        "Duplicates within this many pixels are optical: 100, or 2500 on patterned flowcells. 0 is off.",
        flags=["-d"],
        ge=0,
        le=2**31 - 1,
    )
    mark_supplementary: bool = option(
        False,
        "Also flag a duplicate's supplementary and secondary records, and its unmapped mate.",
        flags=["-S"],
    )
    output_format: Literal["bam", "cram"] = option("bam", "The format of each sample's file.")
    level: int = option(5, "Compression level, from 0 (none) to 9.", flags=["-l"], ge=0, le=9)
    agd: bool = option(False, "Also write each sample as an AGD dataset.")
    chunk_rows: int = option(100_000, "Rows in each AGD chunk.", ge=1)
    aligner: Literal["bwa", "minimap2", "snap"] = option(
        "bwa", "The program that aligns. snap is the fastest for short reads, and long reads need minimap2."
    )
    batch_bases: int = option(
        10_000_000,
        "Bases in each batch of reads. bwa learns insert sizes from each.",
        flags=["-K"],
        ge=1,
        le=2**31 - 1,
    )
    chunk_batches: int = option(
        100, "Batches for each run of the aligner, which is the unit that shards share out.", ge=1
    )
    aligner_arguments: str | None = option(
        None, "More arguments for the aligner, split as a shell would, such as '-Y -k 21'.", in_form=False
    )
    platform: str = option(
        "ILLUMINA",
        "The read groups' platform (PL), where neither a sample sheet nor the reads' names tell it.",
        pattern=r"^\w+$",
    )
    log_goodput: bool = option(
        False, "Write event logs in the layout of Persona's, into a folder named goodput."
    )
