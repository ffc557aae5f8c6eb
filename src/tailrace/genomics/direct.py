"""Set up a direct command: check its paths, and give it threads, memory and a scratch folder."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.files import is_agd, stored_size
from tailrace.genomics.readers.names import stem_of
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.writers.targets import Target
from tailrace.sdk import InputError, UsageError
from tailrace.sdk.direct import direct_job
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, locate


@contextmanager
def direct_runtime(
    inputs: Sequence[Location],
    targets: Sequence[Target],
    options: GenomicsOptions,
    meter: Meter | None,
    label: str,
) -> Iterator[Runtime]:
    reference = locate(options.reference) if options.reference else None
    if reference and not reference.is_file():
        raise InputError(reference, "no such file. The reference is a FASTA file.")
    sizes = [stored_size(path) for path in inputs]
    for target in (target for target in targets if target.is_file):
        check_output(target.path, [*inputs, *filter(None, [reference])])
    goodput = Goodput(stem_of(inputs[0].name), keep_events=options.log_goodput)
    with direct_job(options, [], meter=meter) as job:
        job.meter.start(None if None in sizes else sum(filter(None, sizes)), "bytes", label)
        yield Runtime.of(job, goodput)
    for target in targets[:1]:
        goodput.save((target.path.parent if target.is_file else Path()) / "goodput", label)


def check_output(output: Location, inputs: Sequence[Location]) -> None:
    if output.is_dir() and output.suffix.lower() != ".agd":
        raise UsageError(f"{output}: this is a folder. Name the file to write.")
    if output.exists() and any(map(_files_of(output).intersection, map(_files_of, inputs))):
        raise UsageError(
            f"{output}: this is an input too, and inputs are never changed. Choose another name."
        )


def _files_of(path: Location) -> set[str]:
    """A file, and the chunks of an AGD dataset, which another JSON file may name too."""
    files = [path]
    with suppress(InputError):
        if is_agd(path):
            dataset = Dataset.open(path)
            files += [dataset.path, *dataset.files()]
    return {os.path.realpath(file) if isinstance(file, Path) else str(file) for file in files}
