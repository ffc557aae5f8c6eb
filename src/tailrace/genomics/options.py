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
    level: int = option(5, "Compression level, from 0 (none) to 9.", flags=["-l"], ge=0, le=9)
    agd: bool = option(False, "Also write each sample as an AGD dataset.")
    chunk_rows: int = option(100_000, "Rows in each AGD chunk.", ge=1)
    batch_bases: int = option(
        10_000_000,
        "Bases in each of bwa's batches, from which it learns insert sizes.",
        flags=["-K"],
        ge=1,
        le=2**31 - 1,
    )
    chunk_batches: int = option(
        100, "Batches for each run of bwa, which is the unit that shards share out.", ge=1
    )
    aligner_arguments: str | None = option(
        None, "More arguments for bwa mem, split as a shell would, such as '-Y -k 21'.", in_form=False
    )
    platform: str = option(
        "ILLUMINA", "The read groups' platform (PL), where no sample sheet gives one.", pattern=r"^\w+$"
    )
    log_goodput: bool = option(
        False, "Write event logs in the layout of Persona's, into a folder named goodput."
    )
