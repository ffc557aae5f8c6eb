"""Cut adapters and poly-G tails off reads on their way to the aligner. fastp decides where."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tailrace.genomics.aligner.programs import trimmer_path
from tailrace.genomics.delivery.traits import Traits
from tailrace.genomics.readers.fastq import fastq_for_program, serial_names, serial_numbers
from tailrace.genomics.readers.streams import through_program
from tailrace.genomics.records.batches import REVERSE, Records
from tailrace.genomics.records.parts import Parts
from tailrace.sdk import TailraceError
from tailrace.sdk.arrays import Ints

_TRUSEQ = "AGATCGGAAGAGC"
# No read is filtered out. With more than one worker, fastp would change the reads' order.
_ARGUMENTS = [
    *("--stdin", "--stdout", "--thread", "1", "--json", os.devnull, "--html", os.devnull),
    *("--disable_quality_filtering", "--disable_length_filtering", "--dont_eval_duplication"),
]


@contextmanager
def trimmed(
    source: object, batches: Iterator[Records], traits: Traits, *, is_paired: bool, is_forced: bool
) -> Iterator[Iterator[Records]]:
    """The same reads with their names and tags, as they were sequenced but for their ends.

    fastp drops a read that it trims to nothing, and its mate too. Those are passed on untrimmed.
    """
    command = [trimmer_path(source), *_ARGUMENTS, *["--interleaved_in"] * is_paired]
    command.append("--trim_poly_g" if traits.has_poly_g or is_forced else "--disable_trim_poly_g")
    if not (traits.has_adapters or is_forced):
        command.append("--disable_adapter_trimming")
    elif traits.adapter or not is_paired:  # Where mates overlap, fastp needs no sequence.
        command += ["--adapter_sequence", traits.adapter or _TRUSEQ]
    waiting: deque[Parts] = deque()

    def texts() -> Iterator[memoryview]:
        sent = 0
        for batch in filter(None, batches):
            waiting.append(parts := Parts.of(batch).turned())
            yield fastq_for_program(serial_names(sent + np.arange(len(batch))), parts).data
            sent += len(batch)

    def check_exit(status: int, messages: str) -> None:
        if status:
            raise TailraceError(f"{source}: fastp failed: {' '.join(messages.split()[-40:])}")

    with through_program(command, texts(), check_exit) as output:
        yield _cut(waiting, _kept_lengths(output))


def _kept_lengths(chunks: Iterator[bytes]) -> Iterator[Ints]:
    """Rows of a read's serial number and its length."""
    held = b""
    for chunk in chunks:
        data = np.frombuffer(held + chunk, np.uint8)
        breaks = np.flatnonzero(data == ord("\n"))
        ends = breaks[: len(breaks) // 4 * 4].reshape(-1, 4)
        starts = np.append(0, ends[:, 3] + 1)
        held = data[starts[-1] :].tobytes()
        yield np.stack([serial_numbers(data, starts[:-1] + 1), ends[:, 1] - ends[:, 0] - 1], axis=1)


def _cut(waiting: deque[Parts], results: Iterator[Ints]) -> Iterator[Records]:
    known, first, has_ended = np.zeros((0, 2), np.int64), 0, False
    while not has_ended or waiting:
        if not has_ended:
            found = next(results, None)
            has_ended, known = found is None, known if found is None else np.concatenate([known, found])
        while waiting and (has_ended or (len(known) and known[-1, 0] >= first + len(waiting[0].names) - 1)):
            parts = waiting.popleft()
            lengths, count = parts.bases.sizes.copy(), np.searchsorted(known[:, 0], first + len(parts.names))
            lengths[known[:count, 0] - first] = known[:count, 1]
            known, first = known[count:], first + len(lengths)
            fields = parts.fields.copy()
            fields["flag"] &= 0xFFFF ^ REVERSE
            bases, qualities = parts.bases.before(lengths), parts.qualities.before(lengths)
            cigars = parts.cigars.before(0)
            yield replace(parts, fields=fields, cigars=cigars, bases=bases, qualities=qualities).records()
