"""Cut adapters and poly-G tails off reads on their way to the aligner. fastp decides where.

fastp reads ahead without limit while the aligner is busy. So it is started for each group of reads, which
bounds the memory, and lets several run at once.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tailrace.genomics.aligner.programs import trimmer_path
from tailrace.genomics.aligner.restoring import MODIFICATIONS, without_in
from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.readers.fastq import fastq_for_program, serial_names, serial_numbers
from tailrace.genomics.records.batches import PAIRED, REVERSE, Records
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import TailraceError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.threads import map_ordered

_TRUSEQ = "AGATCGGAAGAGC"
_GROUP_BYTES = 8 << 20
_MOST_AT_ONCE = 4
_ARGUMENTS = [
    *("--stdin", "--stdout", "--thread", "1", "--json", os.devnull, "--html", os.devnull),
    *("--disable_quality_filtering", "--disable_length_filtering", "--dont_eval_duplication"),
]


def trimmed(
    source: object, batches: Iterable[Records], traits: Traits, threads: int, *, is_forced: bool
) -> Iterator[tuple[Records, Records]]:
    """Groups of reads, before and after trimming. `batches` are all whole pairs, or all single reads."""
    command = [trimmer_path(source), *_ARGUMENTS]
    command.append("--trim_poly_g" if traits.has_poly_g or is_forced else "--disable_trim_poly_g")

    def trim(records: Records) -> tuple[Records, Records]:
        is_paired = bool(records.fields["flag"][0] & PAIRED)
        own = ["--interleaved_in"] * is_paired
        if not (traits.has_adapters or is_forced):
            own.append("--disable_adapter_trimming")
        elif traits.adapter or not is_paired:  # Where mates overlap, fastp needs no sequence.
            own += ["--adapter_sequence", traits.adapter or _TRUSEQ]
        parts = Parts.of(records).turned()
        return records, _cut(parts, _kept_lengths(source, [*command, *own], parts))

    return map_ordered(trim, _grouped(batches), min(threads, _MOST_AT_ONCE), ahead=1)


def _grouped(batches: Iterable[Records]) -> Iterator[Records]:
    group: list[Records] = []
    for batch in batches:
        group.append(batch)
        if sum(records.nbytes for records in group) >= _GROUP_BYTES:
            yield Records.join(group)
            group = []
    if group:
        yield Records.join(group)


def _kept_lengths(source: object, command: Sequence[str], parts: Parts) -> Ints:
    """fastp drops a read that it trims to nothing, and its mate too. Those keep their lengths."""
    text = fastq_for_program(serial_names(np.arange(len(parts.names))), parts)
    result = subprocess.run(command, input=text.tobytes(), capture_output=True, check=False)
    if result.returncode:
        raise TailraceError(
            f"{source}: fastp failed: {result.stderr.decode(errors='replace').strip()[-300:]}"
        )
    data, lengths = np.frombuffer(result.stdout, np.uint8), parts.bases.sizes.copy()
    ends = np.flatnonzero(data == ord("\n")).reshape(-1, 4)
    starts = np.append(0, ends[:, 3] + 1)[:-1]
    lengths[serial_numbers(data, starts + 1)] = ends[:, 1] - ends[:, 0] - 1
    return lengths


def _cut(parts: Parts, lengths: Ints) -> Records:
    """`parts` are as they were sequenced, whatever their flags say."""
    fields = parts.fields.copy()
    fields["flag"] &= 0xFFFF ^ REVERSE
    return replace(
        parts,
        fields=fields,
        cigars=parts.cigars.before(0),
        bases=parts.bases.before(lengths),
        qualities=parts.qualities.before(lengths),
        tags=without_in(lengths < parts.bases.sizes, parts.tags, MODIFICATIONS),
    ).records()
