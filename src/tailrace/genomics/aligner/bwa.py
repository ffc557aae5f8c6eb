"""Feed reads to `bwa mem`, one chunk of whole batches at a time."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tailrace.genomics.aligner.index import bwa_program
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.fastq import checked_pairs, to_fastq
from tailrace.genomics.readers.htslib import open_sam
from tailrace.genomics.readers.streams import peeked, through_program
from tailrace.genomics.records.batches import PAIRED, Reads, Records, in_twos
from tailrace.genomics.records.header import Header, value_of
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError, TailraceError, UsageError
from tailrace.sdk.contract import printable

_OUR_ARGUMENTS = {"K": "batch_bases", "t": "threads", "R": "the sample sheet", "p": "", "o": "", "f": ""}
_SWITCHES = set("15qpaMCSPVYjuz")


def split_arguments(text: str | None) -> list[str]:
    try:
        arguments = shlex.split(text or "")
    except ValueError as error:
        raise UsageError(f"aligner_arguments: {error}.") from None
    for argument in (argument for argument in arguments if argument.startswith("-")):
        for letter in argument[1:]:
            if letter in _OUR_ARGUMENTS:
                advice = f" Use {_OUR_ARGUMENTS[letter]}." if _OUR_ARGUMENTS[letter] else ""
                raise UsageError(f"aligner_arguments: Tailrace sets bwa's -{letter} itself.{advice}")
            if letter not in _SWITCHES:  # The rest is its value.
                break
    return arguments


def in_chunks(reads: Reads, options: GenomicsOptions) -> Iterator[Iterator[Records]]:
    """The primary records, cut where every `chunk_batches`th of bwa's batches ends. There is at least one."""
    first, batches = peeked(filter(None, (batch.primary() for batch in reads.batches)), None)
    if first is None:
        yield iter(())
        return
    is_paired = bool(first.fields["flag"][0] & PAIRED)

    def alike(batch: Records | None) -> Records:
        if batch is None or ((batch.fields["flag"] & PAIRED > 0) != is_paired).any():
            raise InputError(reads.source, "it mixes paired and single reads. Align each kind by itself.")
        return batch

    checked = checked_pairs(reads.source, map(alike, batches)) if is_paired else in_twos(map(alike, batches))
    for _, pieces in itertools.groupby(_numbered(checked, options), key=lambda piece: piece[0]):
        yield (records for _, records in pieces)


def _numbered(batches: Iterable[Records], options: GenomicsOptions) -> Iterator[tuple[int, Records]]:
    """bwa ends a batch at the first even count of reads that holds enough bases."""
    done, missing = 0, options.batch_bases
    for batch in batches:
        bases = np.append(0, np.cumsum(batch.fields["length"], dtype=np.int64))
        start = 0
        while start < len(batch):
            end = int(np.searchsorted(bases, bases[start] + missing))
            end = min(end + end % 2, len(batch))
            yield done // options.chunk_batches, batch[start:end]
            missing, start = missing - int(bases[end] - bases[start]), end
            if missing <= 0:
                done, missing = done + 1, options.batch_bases


def read_group_of(reads: Reads, default: str, runtime: Runtime) -> str:
    """An unaligned BAM file's own read group, if it has just one."""
    own = reads.header.of_kind("RG")
    if len(own) > 1:
        runtime.warnings.append(f"{reads.source}: its {len(own)} read groups are aligned as one.")
    return own[0] if len(own) == 1 else default


@dataclass(frozen=True)
class Aligner:
    index: Path
    read_group: str  #: A header line.
    options: GenomicsOptions
    runtime: Runtime

    @contextmanager
    def align(self, reads: Reads) -> Iterator[Reads]:
        """All chunks, one after another."""
        chunks = in_chunks(reads, self.options)
        with ExitStack() as first_run:
            first = first_run.enter_context(self.align_chunk(reads.source, next(chunks), 0))

            def batches() -> Generator[Records]:
                ordinal = 0
                for batch in first.batches:
                    ordinal += len(batch.primary())
                    yield batch
                first_run.close()
                for chunk in chunks:
                    with self.align_chunk(reads.source, chunk, ordinal) as aligned:
                        for batch in aligned.batches:
                            ordinal += len(batch.primary())
                            yield batch

            with closing(batches()) as every:
                yield replace(first, batches=every)

    @contextmanager
    def align_chunk(self, source: object, chunk: Iterator[Records], ordinal: int) -> Iterator[Reads]:
        """One run of bwa. `ordinal` counts the reads in the chunks before."""
        goodput, sent = self.runtime.goodput, Counter[str]()
        goodput.log("align_head", ordinal=ordinal)
        first, batches = peeked(chunk, None)
        arguments = ["-K", str(self.options.batch_bases), *split_arguments(self.options.aligner_arguments)]
        # bwa reads a backslash in -R as an escape, and some versions do so twice over.
        read_group = self.read_group.replace("\\", "/").replace("\t", "\\t")
        command = [bwa_program(), "mem", *arguments, "-t", str(self.runtime.threads), "-R", read_group]
        command += [*(["-p"] if first and first.fields["flag"][0] & PAIRED else []), str(self.index), "-"]

        def texts() -> Iterator[memoryview]:
            for batch in filter(None, batches):
                text = to_fastq(batch, numbered=False)
                sent.update(records=len(batch), bytes=len(text))
                yield text.data

        def on_exit(status: int, messages: str) -> None:
            if status:
                lines = [
                    line for line in messages.splitlines() if line.strip() and not line.startswith("[M::")
                ]
                if re.search("invalid option|requires an argument|read the man page", messages):
                    raise UsageError(
                        "aligner_arguments: bwa mem does not take these. Run `bwa mem` for its options."
                    )
                cause = "it was killed, perhaps for want of memory" if status < 0 else " ".join(lines[-2:])
                raise TailraceError(f"{source}: bwa mem failed: {cause}")

        def counted(aligned: Iterator[Records]) -> Iterator[Records]:
            received = 0
            for batch in aligned:
                received += len(batch.primary())
                yield batch
            if received != sent["records"]:
                raise TailraceError(
                    f"{source}: bwa mem was given {sent['records']:,} reads, and returned {received:,}."
                )
            totals.update(sent)
            goodput.log("align_tail", ordinal=ordinal, num_records=received)

        if goodput.fused:
            goodput.log("pure_align_head", ordinal=ordinal)
        with (
            goodput.step("align") as totals,
            through_program(command, texts(), on_exit) as sam,
            open_sam(source, sam, self.runtime) as aligned,
        ):
            yield Reads(source, _without_paths(aligned.header, arguments), counted(aligned.batches))


def _without_paths(header: Header, arguments: list[str]) -> Header:
    """bwa's @PG line names the threads and temporary files, which must not change the output."""
    own = header.of_kind("PG")[-1]
    command = " ".join(printable(shlex.join(["bwa", "mem", *arguments])).split())
    line = f"@PG\tID:bwa\tPN:bwa\tVN:{value_of(own, 'VN')}\tCL:{command}"
    return replace(header, lines=[line if old == own else old for old in header.lines])
