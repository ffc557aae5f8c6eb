"""The options of the genomics pipeline and commands."""

from __future__ import annotations

from typing import Literal, TypeAlias

from pydantic import field_validator

from tailrace.sdk import TextOptions, option
from tailrace.sdk.storage.locations import locate

Order: TypeAlias = Literal["coordinate", "natural", "lexicographical"]


class GenomicsOptions(TextOptions):
    reference: str | None = option(
        None, "The reference genome, as FASTA. Needed to align, and to read most CRAM files.", is_path=True
    )
    alt_contigs: str | None = option(
        None, "bwa's list of alternate contigs. Default: the .alt file beside the reference.", is_path=True
    )
    sample_sheet: str | None = option(
        None,
        "A table that names each file's sample. Default: the partition's samples.csv, if any.",
        is_path=True,
    )
    targets: str | None = option(
        None, "A BED file of regions to measure depth in. Default: the partition's only one.", is_path=True
    )
    trim: Literal["auto", "yes", "no"] = option(
        "auto", "Cut off adapters and poly-G tails before aligning. auto: if the first reads show them."
    )
    quality_offset: Literal["auto", "33", "64"] = option(
        "auto", "The encoding of FASTQ qualities: Phred+33 or Phred+64. auto: as the first reads show."
    )
    check_identity: bool = option(True, "Look for swapped lanes, swapped samples and contamination.")
    order: Order = option(
        "coordinate", "By coordinate, or by name: natural is samtools' -n, and lexicographical its -N."
    )
    mark_duplicates: bool = option(True, "Flag duplicates, when sorting by coordinate.")
    by_library: bool = option(
        True, "Reads of different libraries (LB) are never duplicates of each other, as in Picard."
    )
    barcode_tag: str | None = option(
        None,
        "The tag that duplicates must agree in, or none. Default: RX, CB and UB, or the UMI in the name.",
        pattern=r"^([A-Za-z][A-Za-z0-9]|none)$",
    )
    optical_distance: int | None = option(
        None,
        "Duplicates within this many pixels are optical. 0 is off. Default: by the sequencer, in a run.",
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
    aligner: Literal["auto", "bwa", "minimap2", "snap"] = option(
        "auto", "The program that aligns. auto: minimap2 for long reads, and otherwise bwa."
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

    @field_validator("trim", "quality_offset", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """YAML reads `yes` as a boolean, and `64` as a number."""
        if isinstance(value, bool):
            return "yes" if value else "no"
        return str(value) if isinstance(value, int) else value

    @property
    def marks(self) -> bool:
        return self.mark_duplicates and self.order == "coordinate"

    @property
    def counts_alleles(self) -> bool:
        return self.check_identity and self.order == "coordinate"

    def paths(self) -> dict[str, str]:
        """The .alt file beside the reference changes mapping qualities, and so is a side input too."""
        paths = super().paths()
        if self.reference and not self.alt_contigs:
            names = (f"{self.reference}{ending}" for ending in (".64.alt", ".alt"))
            if found := next((name for name in names if locate(name).is_file()), None):
                paths["alt_contigs"] = found
        return paths
