"""Feed reads to the aligner, one chunk at a time, and read its output."""

from __future__ import annotations

import re
import shlex
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from tailrace.genomics.aligner.chunks import in_chunks
from tailrace.genomics.aligner.index import Indexes
from tailrace.genomics.aligner.programs import Program, needs_trimming, program_for
from tailrace.genomics.aligner.restoring import Restorer
from tailrace.genomics.aligner.trimming import trimmed
from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.measures.read_quality import ReadQuality
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.htslib import open_sam
from tailrace.genomics.readers.streams import peeked, through_program
from tailrace.genomics.records.batches import PAIRED, SECONDARY, SUPPLEMENTARY, Reads, Records
from tailrace.genomics.records.header import Header, value_of, with_values
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError, TailraceError, UsageError
from tailrace.sdk.errors import shown


@dataclass(frozen=True)
class Aligner:
    indexes: Indexes
    #: Header lines. If there is one, every read gets its id. If there are several, reads keep their RG tags.
    read_groups: Sequence[str]
    is_bare: bool  #: Whether the reads came from FASTQ, so that a CO tag is only the title's comment.
    traits: Traits
    options: GenomicsOptions
    runtime: Runtime
    quality: ReadQuality | None = None  #: It is shown the reads before and after trimming.

    @classmethod
    def of(cls, reads: Reads, indexes: Indexes, options: GenomicsOptions, runtime: Runtime) -> Aligner:
        """For reads that have their traits, and that `with_read_groups` has given their header."""
        program_for(options, reads.traits.preset, reads.source)  # Refuses long reads under their file's name.
        return cls(indexes, reads.header.of_kind("RG"), reads.is_bare, reads.traits, options, runtime)

    @cached_property
    def _program(self) -> Program:
        return program_for(self.options, self.traits.preset)

    @contextmanager
    def align(self, reads: Reads) -> Iterator[Reads]:
        """All chunks, one after another."""
        chunks = in_chunks(reads, self.options, self.runtime)
        with ExitStack() as first_run:
            first = first_run.enter_context(self.align_chunk(reads.source, next(chunks), 0))

            def batches() -> Generator[Records]:
                ordinal = 0
                for batch in first.batches:
                    ordinal += _count_reads(batch)
                    yield batch
                first_run.close()
                for chunk in chunks:
                    with self.align_chunk(reads.source, chunk, ordinal) as aligned:
                        for batch in aligned.batches:
                            ordinal += _count_reads(batch)
                            yield batch

            with closing(batches()) as every:
                yield replace(first, batches=every)

    @contextmanager
    def align_chunk(self, source: object, chunk: Iterator[Records], ordinal: int) -> Iterator[Reads]:
        """One run of the aligner. `ordinal` counts the reads in the chunks before."""
        goodput, program = self.runtime.goodput, self._program
        goodput.log("align_head", ordinal=ordinal)
        first, batches = peeked(chunk, None)
        is_paired = bool(first and first.fields["flag"][0] & PAIRED)
        group = value_of(self.read_groups[0], "ID") if len(self.read_groups) == 1 else None
        command = program.command(self.indexes.prefix(program), self.runtime.threads, is_paired, group)
        restorer = Restorer(keeps_order=program.keeps_order, read_group=group, drops_comments=self.is_bare)

        def texts() -> Iterator[memoryview]:
            for batch in self._prepared(source, filter(None, batches)):
                self._check_lengths(source, batch)
                text = restorer.as_fastq(batch)
                totals.update(records=len(batch), bytes=len(text))
                yield text.data

        def counted(aligned: Iterator[Records]) -> Iterator[Records]:
            yield from restorer.restored(aligned)
            if restorer.received != restorer.sent:
                counts = f"{restorer.sent:,} reads, and returned {restorer.received:,}"
                raise TailraceError(f"{source}: {program.name} was given {counts}.")
            goodput.log("align_tail", ordinal=ordinal, num_records=restorer.received)

        if goodput.fused:
            goodput.log("pure_align_head", ordinal=ordinal)
        with (
            goodput.step("align") as totals,
            through_program(command, texts(), partial(self._check_exit, source)) as sam,
            open_sam(source, sam, self.runtime) as aligned,
        ):
            yield Reads(source, self._header(aligned.header), counted(aligned.batches))

    def _prepared(self, source: object, batches: Iterator[Records]) -> Iterator[Records]:
        """The reads, trimmed if they need it, and measured."""
        steps: Iterator[tuple[Records, Records]] = ((batch, batch) for batch in batches)
        if needs_trimming(self.options, self.traits):
            is_forced = self.options.trim == "yes"
            steps = trimmed(source, batches, self.traits, self.runtime.threads, is_forced=is_forced)
        for raw, ready in steps:
            if self.quality:
                self.quality.add(raw, ready)
            yield ready

    def _check_lengths(self, source: object, batch: Records) -> None:
        lengths, limit = batch.fields["length"], self._program.longest_read
        if limit and lengths.max() > limit:
            row = int((lengths > limit).argmax())
            cause = f"{shown(batch.name(row))} has {lengths[row]:,} bases, and the aligner takes {limit:,}."
            raise InputError(source, f"{cause} Set aligner to minimap2.")

    def _check_exit(self, source: object, status: int, messages: str) -> None:
        program = self._program
        if re.search(program.usage_message, messages):  # After its help, snap exits with 0.
            given = shown(self.options.aligner_arguments)
            raise UsageError(f"aligner_arguments: {program.name} does not take {given}. See its manual.")
        if status:
            lines = [line for line in messages.splitlines() if line.strip() and not line.startswith("[M::")]
            cause = "it was killed, perhaps for want of memory" if status < 0 else " ".join(lines[-2:])
            raise TailraceError(f"{source}: {program.name} failed: {cause}")

    def _header(self, header: Header) -> Header:
        """The aligner's own @PG line names threads and temporary files, which must not change the output."""
        name, own = self._program.name, header.of_kind("PG")[-1]
        command = shlex.join([name, *self._program.arguments])
        program = with_values("@PG", ID=name, PN=name, VN=value_of(own, "VN") or "", CL=command)
        others = [line for line in header.without("RG").lines if line != own]
        return replace(header, lines=[*others, *self.read_groups, program])


def _count_reads(records: Records) -> int:
    return int((records.fields["flag"] & (SECONDARY | SUPPLEMENTARY) == 0).sum())
