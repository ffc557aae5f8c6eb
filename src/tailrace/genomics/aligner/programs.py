"""What differs between the aligners: their commands, their indexes and their habits. This import is light."""

from __future__ import annotations

import re
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from tailrace.genomics.delivery.traits import LONG_READ_PRESETS, Traits
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.fasta import fasta_contigs
from tailrace.sdk import UsageError

#: The name that an index's files start with.
INDEX_PREFIX = "reference"
#: SNAP's positions have four bytes by default. They must also hold its padding, and seeds that repeat.
_SNAP_NARROW_BASES, _SNAP_PADDING = 3_400_000_000, 2000
#: Up to this size, a genome gets half-empty hash tables that hold both strands. They are twice as large,
#: and give the same alignments in a fifth less time.
_SNAP_ROOMY_BASES = 50_000_000

_OURS = ""  # Stands for an argument that no option replaces.


def install_advice(package: str) -> str:
    return f"Install it with `apt install {package}` or `conda install -c bioconda {package}`."


class Program(ABC):
    """An aligner, set up for one lane. It takes FASTQ on standard input, and writes SAM."""

    name: ClassVar[str]
    #: The names that it is installed under. The first is also its Debian package's.
    executables: ClassVar[tuple[str, ...]]
    #: The arguments that users may not pass, each with what to use in its place.
    reserved: ClassVar[Mapping[str, str]]
    #: The one-letter arguments that take no value, and so can be written together.
    switches: ClassVar[str] = ""
    #: What it prints when it does not understand its arguments.
    usage_message: ClassVar[str]
    #: Whether its output is in the order of its input.
    keeps_order: ClassVar[bool] = True
    longest_read: ClassVar[int | None] = None

    def __init__(self, options: GenomicsOptions, preset: str) -> None:
        try:
            self.given = shlex.split(options.aligner_arguments or "")
        except ValueError as error:
            raise UsageError(f"aligner_arguments: {error}.") from None
        for flag in (flag for argument in self.given for flag in self._flags_in(argument)):
            if flag in self.reserved:
                advice = f" Use {self.reserved[flag]}." if self.reserved[flag] else ""
                raise UsageError(f"aligner_arguments: Tailrace sets {self.name}'s {flag} itself.{advice}")
        self._options, self._preset = options, preset

    @classmethod
    def advice(cls) -> str:
        return install_advice(cls.executables[0])

    @property
    def path(self) -> str:
        found = next(filter(None, map(shutil.which, self.executables)), None)
        if found is None:
            raise UsageError(f"aligning needs {self.executables[0]}, which is not on PATH. {self.advice()}")
        return found

    @property
    def has_preset(self) -> bool:
        """Whether the user chose one. For bwa too, that is how to align long reads."""
        return any("-x" in self._flags_in(argument) for argument in self.given)

    @property
    def index_arguments(self) -> list[str]:
        """The arguments that decide what the index holds."""
        return []

    @property
    @abstractmethod
    def arguments(self) -> list[str]:
        """The arguments that decide the alignments. The header records them."""

    @abstractmethod
    def index_command(self, fasta: Path, prefix: Path, threads: int) -> list[str]: ...

    @abstractmethod
    def command(self, prefix: Path, threads: int, is_paired: bool, read_group: str | None) -> list[str]:
        """`read_group` is the id to tag reads with."""

    def _flags_in(self, argument: str) -> list[str]:
        if argument.startswith("--") or not argument.startswith("-"):
            return [argument.partition("=")[0]]
        # After the first letter that is no switch comes that letter's value.
        count = len(argument) - len(argument[1:].lstrip(self.switches))
        return [f"-{letter}" for letter in argument[1 : count + 1]]


def _tagging(read_group: str | None) -> list[str]:
    return ["-R", f"@RG\\tID:{read_group}"] if read_group else []


class Bwa(Program):
    name, executables, switches = "bwa", ("bwa",), "15qpaMCSPVYjuz"
    reserved = {"-K": "batch_bases", "-t": "threads", "-R": "the sample sheet"} | dict.fromkeys(
        ["-p", "-o", "-f"], _OURS
    )
    usage_message = "invalid option|requires an argument|read the man page"

    @property
    def arguments(self) -> list[str]:
        return ["mem", "-K", str(self._options.batch_bases), *self.given]

    def index_command(self, fasta: Path, prefix: Path, threads: int) -> list[str]:
        return [self.path, "index", "-p", str(prefix), str(fasta)]

    def command(self, prefix: Path, threads: int, is_paired: bool, read_group: str | None) -> list[str]:
        own = ["-t", str(threads), *_tagging(read_group), *["-p"] * is_paired]
        return [self.path, *self.arguments, *own, str(prefix), "-"]


class Minimap2(Program):
    name, executables, switches = "minimap2", ("minimap2",), "2aSDVvcHXLyYPQ"
    reserved = {"-K": "batch_bases", "-t": "threads", "-R": "the sample sheet"} | dict.fromkeys(
        ["-o", "-d", "-I", "-Q", "--frag", "--split-prefix", "--sam-hit-only"], _OURS
    )
    usage_message = "unknown option|missing option argument|unknown preset|Usage: minimap2"

    @property
    def arguments(self) -> list[str]:
        # minimap2 applies presets first and in order, so one of the user's would only add to ours.
        return [*([] if self.has_preset else ["-x", self._preset or "sr"]), *self.given]

    @property
    def index_arguments(self) -> list[str]:
        found = re.findall(rf"(?:^| )-([{self.switches}]*)(?:([xkw]) ?(\S+))?", " ".join(self.arguments))
        compressed = ["-H"] * any("H" in switches for switches, _, _ in found)
        return [
            *(word for _, letter, value in found if letter for word in (f"-{letter}", value)),
            *compressed,
        ]

    def index_command(self, fasta: Path, prefix: Path, threads: int) -> list[str]:
        # An index in several parts would give each read once for every part.
        own = ["-I", "1000G", "-t", str(threads), "-d", f"{prefix}.mmi"]
        return [self.path, *self.index_arguments, *own, str(fasta)]

    def command(self, prefix: Path, threads: int, is_paired: bool, read_group: str | None) -> list[str]:
        own = ["-a", "-K", str(self._options.batch_bases), "-t", str(threads), *_tagging(read_group)]
        return [
            self.path,
            *self.arguments,
            *own,
            f"--frag={'yes' if is_paired else 'no'}",
            f"{prefix}.mmi",
            "-",
        ]


class Snap(Program):
    name, executables = "snap", ("snap-aligner",)
    reserved = {"-t": "threads", "-R": "the sample sheet", "-rg": "the sample sheet"} | dict.fromkeys(
        # -ins and -at would make the result depend on the threads and on the clock.
        ["-o", "-so", "-F", "-E", "-ins", "-at", ","],
        _OURS,
    )
    usage_message = "Didn't understand|\nUsage:"
    keeps_order, longest_read = False, 1000

    @property
    def arguments(self) -> list[str]:
        return self.given

    def index_command(self, fasta: Path, prefix: Path, threads: int) -> list[str]:
        bases = sum(length + _SNAP_PADDING for length in fasta_contigs(fasta).values())
        wide = ["-locationSize", "5"] if bases > _SNAP_NARROW_BASES else []
        roomy = ["-large", "-h", "1"] if bases <= _SNAP_ROOMY_BASES else []
        return [self.path, "index", str(fasta), str(prefix.parent), f"-t{threads}", "-q", *wide, *roomy]

    def command(self, prefix: Path, threads: int, is_paired: bool, read_group: str | None) -> list[str]:
        mode, kind = ("paired", "-pairedInterleavedFastq") if is_paired else ("single", "-fastq")
        # A small write buffer (-wbs) keeps the output near the input's order. -b- leaves threads unpinned.
        own = ["-o", "-sam", "-", "-t", str(threads), "-b-", "-q", "-wbs", "2", *_tagging("x")]
        return [self.path, mode, str(prefix.parent), kind, "-", *own, *self.arguments]

    def _flags_in(self, argument: str) -> list[str]:
        return [argument]


PROGRAMS: dict[str, type[Program]] = {program.name: program for program in (Bwa, Minimap2, Snap)}


def aligner_name(options: GenomicsOptions, preset: str) -> str:
    return options.aligner if options.aligner != "auto" else "minimap2" if preset else "bwa"


def program_for(options: GenomicsOptions, preset: str = "", source: object = "") -> Program:
    """`preset` is minimap2's, if the reads of `source` are long."""
    name = aligner_name(options, preset)
    program = PROGRAMS[name](options, preset)
    if preset and name != "minimap2" and not (name == "bwa" and program.has_preset):
        cause = f"these are long reads, and {name} is made for short ones."
        raise UsageError(f"{source}: {cause} Set aligner to auto or minimap2.")
    return program


def with_platform(traits: Traits, listed: str, options: GenomicsOptions) -> Traits:
    """A platform in the sheet, or in the options for reads to align, outweighs what the reads suggest."""
    is_chosen = options.platform != GenomicsOptions.model_fields["platform"].default
    platform = listed or (options.platform if is_chosen and not traits.reference_id else "")
    preset = LONG_READ_PRESETS.get(platform.upper(), traits.preset)
    if (preset, traits.preset) == ("map-hifi", "map-pb"):  # Subreads are PacBio's too.
        preset = traits.preset
    return replace(traits, platform=platform or traits.platform, preset=preset)


def needs_trimming(options: GenomicsOptions, traits: Traits) -> bool:
    if options.trim == "auto":
        return traits.has_adapters or traits.has_poly_g
    return options.trim == "yes" and not traits.preset


def trimmer_path(source: object) -> str:
    if (found := shutil.which("fastp")) is None:
        advice = f"{install_advice('fastp')} To align the reads as they are, set trim to no."
        raise UsageError(f"{source}: trimming its adapters needs fastp, which is not on PATH. {advice}")
    return found
