"""The direct commands, as functions. They need no workspace, and write only their results, atomically."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tailrace.genomics.agd.metadata import Dataset
from tailrace.genomics.aligner.bwa import Aligner, read_group_of, split_arguments
from tailrace.genomics.aligner.index import local_index, user_cache
from tailrace.genomics.delivery.samples import Lane, guess_names, name_fault, read_group_line
from tailrace.genomics.measures.goodput import Goodput
from tailrace.genomics.measures.totals import Totals
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.files import (
    holds_reads,
    is_agd,
    open_reads,
    output_kind,
    stored_size,
    write_mates,
    write_reads,
)
from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.genomics.readers.streams import is_pipe
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.tags import first_with_bad_tags
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.keys import checked_order
from tailrace.genomics.stages.flow import sort_whole
from tailrace.genomics.stages.output import Target
from tailrace.genomics.stages.summaries import summarise
from tailrace.sdk import InputError, Summary, UsageError
from tailrace.sdk.contract import Json, Meter, direct_job, shown
from tailrace.sdk.storage import Location, PathLike, locate

_DEFAULTS = GenomicsOptions()


def sort(
    source: PathLike,
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    index: bool = False,
    meter: Meter | None = None,
) -> Summary:
    """Sort a file in `options.order`, changing no record. `index` also writes a BAI or CSI index."""
    return _sort([source], Target(locate(output), index), _with(options, mark_duplicates=False), meter)


def merge(
    sources: Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    index: bool = False,
    combine_read_groups: bool = False,
    combine_programs: bool = False,
    meter: Meter | None = None,
) -> Summary:
    """Merge files that are each in `options.order`. Differing header lines with one id are both kept,
    the later under a new id, unless they are to be combined.
    """
    if not sources:
        raise UsageError("there is nothing to merge: name at least one file.")
    combined = ["RG"] * combine_read_groups + ["PG"] * combine_programs
    return _sort(
        sources, Target(locate(output), index), _with(options, mark_duplicates=False), meter, combined
    )


def markdup(
    source: PathLike, output: PathLike, options: GenomicsOptions = _DEFAULTS, *, meter: Meter | None = None
) -> Summary:
    """Sort a file of any order by coordinate and flag its duplicates.

    Beside `OUT.bam` go its index, `OUT.flagstat` and `OUT.coverage`.
    """
    path = locate(output)
    target = (
        Target(path, output_kind(path) == "bam", path.parent / stem_of(path.name))
        if _is_file(path)
        else Target(path)
    )
    return _sort([source], target, _with(options, mark_duplicates=True, order="coordinate"), meter)


def align(
    reference: PathLike,
    reads: Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    sample: str | None = None,
    read_group: str | None = None,
    meter: Meter | None = None,
) -> Summary:
    """Align one file of reads, or two of mates, with `bwa mem`. The output keeps the reads' order.

    `sample` and `read_group` (its id) default to what the first file's name says.
    """
    paths, target, fasta = _one_lane(reads), locate(output), locate(reference)
    guessed_sample, guessed_group, _ = guess_names("sample" if is_pipe(paths[0]) else paths[0].name)
    if sample is not None and (fault := name_fault(sample)):
        raise UsageError(f"the sample {shown(sample)} {fault}.")
    line = read_group_line(sample or guessed_sample, Lane([], read_group or guessed_group), options.platform)
    split_arguments(options.aligner_arguments)
    with _runtime(paths, [target], _with(options, reference=str(fasta)), meter, "align") as runtime:
        index = local_index(fasta, user_cache(), runtime.scratch)
        with open_reads(paths, runtime) as unaligned:
            line = line if sample or read_group else read_group_of(unaligned, line, runtime)
            with Aligner(index, line, options, runtime).align(unaligned) as aligned:
                totals = Totals(aligned.header)
                write_reads(target, _counted(aligned, totals), options, runtime)
        return _summary(target, totals.summary(), runtime)


def convert(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    mate_output: PathLike | None = None,
    meter: Meter | None = None,
) -> Summary:
    """Write one file, or two FASTQ files of mates, in the format that the output's name says.

    FASTQ gets primary records only, interleaved unless there is a `mate_output` for second mates.
    """
    paths, targets = _one_lane(sources), [locate(name) for name in (output, mate_output) if name is not None]
    kinds = {output_kind(target) for target in targets}
    if not kind_of(targets[0].name) and _is_file(targets[0]):
        raise UsageError(
            f"{output}: the name must end in .bam, .sam, .cram, .fastq, .fastq.gz, .agd or .json."
        )
    if mate_output is not None and (kinds != {"fastq"} or targets[0] == targets[1]):
        raise UsageError("mates are written apart only to two different FASTQ files.")
    aside = Counter[str]()

    def primary(batches: Iterator[Records]) -> Iterator[Records]:
        for batch in batches:
            kept = batch.primary()
            aside.update(not_primary=len(batch) - len(kept))
            yield from filter(None, [kept])

    with _runtime(paths, targets, options, meter, "convert") as runtime, open_reads(paths, runtime) as reads:
        totals = Totals(reads.header)
        reads = _counted(
            replace(reads, batches=primary(reads.batches)) if kinds == {"fastq"} else reads, totals
        )
        if mate_output is None:
            write_reads(targets[0], reads, options, runtime)
        else:
            write_mates(targets, reads, options.level, runtime)
        return _summary(targets[0], totals.summary(), runtime, +aside)


def flagstat(
    source: PathLike, options: GenomicsOptions = _DEFAULTS, *, meter: Meter | None = None
) -> Summary:
    """Count flags. `details["samples"][0]["flagstat"]` has each line's passed and failed records."""
    path = locate(source)
    with _runtime([path], [], options, meter, "flagstat") as runtime, open_reads([path], runtime) as reads:
        totals = Totals(reads.header)
        for batch in reads.batches:
            totals.add(totals.measure(batch))
        return _summary(path, totals.summary(), runtime)


def verify(path: PathLike) -> str:
    """Read every record and checksum, and check the order that the header claims. Says what was found."""
    location, count = locate(path), 0
    with _runtime([location], [], _DEFAULTS, None, "") as runtime, open_reads([location], runtime) as reads:
        order = reads.header.sort_order
        for batch in checked_order(reads, order, "Its header says that it is.") if order else reads.batches:
            if (row := first_with_bad_tags(batch.data, batch.offsets)) >= 0:
                raise InputError(
                    reads.source, "its optional tags are malformed.", f"record {count + row + 1:,}"
                )
            count += len(batch)
    found = f"{count:,} records" + (f" in {order} order" if order else "")
    return f"an AGD dataset of {found}" if is_agd(location) else found


def verify_if_reads(path: Location) -> str | None:
    """`verify`, for a file whose name or first bytes say that it holds reads. None for any other."""
    return verify(path) if holds_reads(path) else None


def _with(options: GenomicsOptions, **changes: object) -> GenomicsOptions:
    return options.model_copy(update=changes)


def _is_file(path: Location) -> bool:
    return not is_pipe(path) and path != Path("/dev/stdout")


def _one_lane(files: PathLike | Sequence[PathLike]) -> list[Location]:
    several = [files] if isinstance(files, str) or not isinstance(files, Sequence) else files
    paths = [locate(file) for file in several]
    if len(paths) not in (1, 2) or len(set(paths)) < len(paths):
        raise UsageError("name one file of reads, or two different FASTQ files of mates.")
    return paths


@contextmanager
def _runtime(
    inputs: Sequence[Location],
    outputs: Sequence[Location],
    options: GenomicsOptions,
    meter: Meter | None,
    label: str,
) -> Iterator[Runtime]:
    reference = locate(options.reference) if options.reference else None
    if reference and not reference.is_file():
        raise InputError(reference, "no such file. The reference is a FASTA file.")
    sizes = [stored_size(path) for path in inputs]
    for output in filter(_is_file, outputs):
        _check_output(output, [*inputs, *filter(None, [reference])])
    goodput = Goodput(stem_of(inputs[0].name), keep_events=options.log_goodput)
    with direct_job(options, [], meter=meter) as job:
        job.meter.start(None if None in sizes else sum(filter(None, sizes)), "bytes", label)
        yield Runtime.of(job, goodput)
    for output in outputs[:1]:
        goodput.save((output.parent if _is_file(output) else Path()) / "goodput", label)


def _check_output(output: Location, inputs: Sequence[Location]) -> None:
    if output.is_dir() and output.suffix.lower() != ".agd":
        raise UsageError(f"{output}: this is a folder. Name the file to write.")
    if output_kind(output) == "sam" and output.suffix.lower() == ".gz":
        raise UsageError(f"{output}: compressed SAM is not written. Choose .bam, .cram or .sam.")
    if output.exists() and any(map(_files_of(output).intersection, map(_files_of, inputs))):
        raise UsageError(
            f"{output}: this is an input too, and inputs are never changed. Choose another name."
        )


def _files_of(path: Location) -> set[str]:
    """With an AGD dataset's chunks, which another JSON file may name too."""
    files = [path]
    with suppress(InputError):
        if is_agd(path):
            dataset = Dataset.open(path)
            files += [dataset.path, *dataset.files()]
    return {os.path.realpath(file) if isinstance(file, Path) else str(file) for file in files}


def _sort(
    sources: Sequence[PathLike],
    target: Target,
    options: GenomicsOptions,
    meter: Meter | None,
    combined: Collection[str] | None = None,
) -> Summary:
    """With `combined`, this is a merge, whose inputs must be sorted."""
    paths = [locate(source) for source in sources]
    if output_kind(target.path) == "fastq":
        raise UsageError(
            f"{target.path}: sorted reads are written as BAM, SAM, CRAM or AGD. Then use convert."
        )
    if target.index and not (
        options.order == "coordinate" and output_kind(target.path) == "bam" and _is_file(target.path)
    ):
        raise UsageError("only a BAM file that is sorted by coordinate can have an index.")

    def opened() -> Generator[Reads]:
        for path in paths:
            with open_reads([path], runtime) as reads:
                advice = "Sort it first, or give the order that it has (-n or -N)."
                yield (
                    reads
                    if combined is None
                    else replace(reads, batches=checked_order(reads, options.order, advice))
                )

    with _runtime(paths, [target.path], options, meter, "sort") as runtime:
        return _summary(target.path, sort_whole(opened(), target, options, runtime, combined or ()), runtime)


def _counted(reads: Reads, totals: Totals) -> Reads:
    def count(batch: Records) -> Records:
        totals.add(totals.measure(batch))
        return batch

    return replace(reads, batches=map(count, reads.batches))


def _summary(
    path: Location, measured: Json, runtime: Runtime, set_aside: Counter[str] | None = None
) -> Summary:
    output = measured | {"name": stem_of(path.name)}
    return summarise([output], runtime.goodput.steps, runtime.warnings, set_aside=set_aside)
