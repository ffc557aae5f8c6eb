"""The direct commands, as functions. They need no workspace, and write only their results, atomically.

`output_format` is samtools' `-O`, such as `cram` or `bam,level=1`. Without it, the output's name decides.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tailrace.genomics.aligner.aligning import Aligner
from tailrace.genomics.aligner.index import Indexes, user_cache
from tailrace.genomics.aligner.programs import with_platform
from tailrace.genomics.aligner.read_groups import with_read_groups
from tailrace.genomics.delivery.first_reads import with_traits
from tailrace.genomics.delivery.grouping import names_for
from tailrace.genomics.delivery.samples import Lane, name_fault
from tailrace.genomics.direct import check_output, direct_runtime
from tailrace.genomics.measures.totals import Totals
from tailrace.genomics.options import GenomicsOptions
from tailrace.genomics.readers.files import holds_reads, is_agd, is_cram, open_reads
from tailrace.genomics.readers.htslib import count_cram_flags
from tailrace.genomics.readers.names import kind_of, stem_of
from tailrace.genomics.readers.streams import is_pipe
from tailrace.genomics.records.batches import Reads, Records
from tailrace.genomics.records.header import Header
from tailrace.genomics.records.tags import first_with_bad_tags
from tailrace.genomics.runtime import Runtime
from tailrace.genomics.sorter.keys import checked_order
from tailrace.genomics.stages.flow import sort_whole, unmarked
from tailrace.genomics.stages.output import Output
from tailrace.genomics.stages.summaries import barcode_doubts, mapping_doubts, summarise
from tailrace.genomics.writers.files import write_mates, write_reads
from tailrace.genomics.writers.indexes import index_suffix, write_index
from tailrace.genomics.writers.targets import Target
from tailrace.sdk import InputError, Summary, UsageError
from tailrace.sdk.contract import Json
from tailrace.sdk.direct import as_locations
from tailrace.sdk.doubts import require_accepted
from tailrace.sdk.errors import shown
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, PathLike, locate

_DEFAULTS = GenomicsOptions()
#: Someone who aligns a handful of reads looks at each.
_FEWEST_READS_TO_DOUBT = 100


def sort(
    source: PathLike,
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    index: bool = False,
    output_format: str | None = None,
    add_program: bool = True,
    meter: Meter | None = None,
) -> Summary:
    """Sort a file in `options.order`, changing no record. `index` also writes a BAI, CSI or CRAI index."""
    target = replace(
        Target.named(locate(output), options, output_format), index=index, adds_program=add_program
    )
    return _sort([source], target, _with(options, mark_duplicates=False), meter)


def merge(
    sources: Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    index: bool = False,
    combine_read_groups: bool = False,
    combine_programs: bool = False,
    output_format: str | None = None,
    add_program: bool = True,
    meter: Meter | None = None,
) -> Summary:
    """Merge files that are each in `options.order`. Differing header lines with one id are both kept,
    the later under a new id, unless they are to be combined.
    """
    if not sources:
        raise UsageError("there is nothing to merge: name at least one file.")
    combined = ["RG"] * combine_read_groups + ["PG"] * combine_programs
    target = replace(
        Target.named(locate(output), options, output_format), index=index, adds_program=add_program
    )
    return _sort(sources, target, _with(options, mark_duplicates=False), meter, combined=combined)


def markdup(
    source: PathLike,
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    remove: bool = False,
    clear: bool = True,
    output_format: str | None = None,
    add_program: bool = True,
    meter: Meter | None = None,
) -> Summary:
    """Sort a file of any order by coordinate and flag its duplicates, or `remove` them.

    Flags that are set already are `clear`ed first. Beside `OUT.bam` go its index, and
    `OUT.flagstat`, `.stats`, `.idxstats`, `.coverage` and `.markdup.metrics`.
    """
    path = locate(output)
    target = replace(
        Target.named(path, options, output_format), adds_program=add_program, drops_duplicates=remove
    )
    if target.is_file:
        target = replace(
            target, index=target.kind in ("bam", "cram"), statistics=path.parent / stem_of(path.name)
        )
    # As in samtools, optical duplicates are looked for only on request.
    options = _with(
        options, mark_duplicates=True, order="coordinate", optical_distance=options.optical_distance or 0
    )
    return _sort([source], target, options, meter, clear=clear)


def align(
    reference: PathLike,
    reads: Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    sample: str | None = None,
    read_group: str | None = None,
    output_format: str | None = None,
    meter: Meter | None = None,
) -> Summary:
    """Align one file of reads, or two of mates, with `options.aligner`. The output keeps the reads' order.

    `sample` defaults to what the first file's name says, and `read_group` to that with the reads' lane.
    """
    paths, target, fasta = (
        _one_lane(reads),
        Target.named(locate(output), options, output_format),
        locate(reference),
    )
    guessed_sample, lane_name = names_for("sample" if is_pipe(paths[0]) else paths[0].name)
    if sample is not None and (fault := name_fault(sample)):
        raise UsageError(f"the sample {shown(sample)} {fault}.")
    lane = Lane([], lane_name, read_group or "", is_listed=bool(sample or read_group))
    options, sample = _with(options, reference=str(fasta)), sample or guessed_sample

    def checked(batches: Iterator[Records]) -> Iterator[Records]:
        """A doubt is raised before the output is complete, and so leaves an earlier one as it was."""
        yield from batches
        if sum(totals.flagstat["primary"]) >= _FEWEST_READS_TO_DOUBT:
            runtime.warnings.extend(require_accepted(mapping_doubts(sample, totals.flagstat), options.accept))

    with (
        direct_runtime(paths, [target], options, meter, "align") as runtime,
        open_reads(paths, runtime) as raw,
    ):
        raw = with_traits(raw)
        lane = replace(lane, traits=with_platform(raw.traits, "", options))
        raw = with_read_groups(replace(raw, traits=lane.traits), sample, lane, paths[0], runtime)
        alternates = options.paths().get("alt_contigs")
        indexes = Indexes(fasta, user_cache(), runtime.scratch, runtime.threads)
        indexes.alternates = locate(alternates) if alternates else None
        with Aligner.of(raw, indexes, options, runtime).align(raw) as aligned:
            totals = Totals(aligned.header)
            aligned = _counted(aligned, totals)
            write_reads(target, replace(aligned, batches=checked(aligned.batches)), options, runtime)
        return _summary(target.path, totals.summary(), runtime)


def convert(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    options: GenomicsOptions = _DEFAULTS,
    *,
    mate_output: PathLike | None = None,
    single_output: PathLike | None = None,
    output_format: str | None = None,
    meter: Meter | None = None,
) -> Summary:
    """Write one file, or two FASTQ files of mates, in another format.

    FASTQ gets primary records only, interleaved unless there is a `mate_output` for second mates. Reads with
    no mate then go to `single_output`, or if that is not given and there are any, to `OUT.singles.fastq`.
    """
    paths, names = _one_lane(sources), (output, mate_output, single_output)
    targets = [Target.named(locate(name), options, output_format) for name in names if name is not None]
    first, kinds = targets[0], {target.kind for target in targets if target.is_file or output_format}
    if not (kind_of(first.path.name) or output_format) and first.is_file:
        raise UsageError(
            f"{output}: the name must end in .bam, .sam, .cram, .fastq, .fastq.gz, .agd or .json."
        )
    if targets[1:] and (
        mate_output is None or kinds - {"fastq"} or len({t.path for t in targets}) < len(targets)
    ):
        raise UsageError(
            "mates are written apart only to two different FASTQ files, and single reads to a third."
        )
    singles = targets[2] if targets[2:] else _singles_beside(first) if targets[1:] and first.is_file else None
    is_fastq, set_aside = first.kind == "fastq" or bool(targets[1:]), Counter[str]()

    def primary(batches: Iterator[Records]) -> Iterator[Records]:
        for batch in batches:
            kept = batch.primary()
            set_aside.update(not_primary=len(batch) - len(kept))
            yield from filter(None, [kept])

    with (
        direct_runtime(paths, [*targets, *filter(None, [singles])], options, meter, "convert") as runtime,
        open_reads(paths, runtime, parses_comments=not is_fastq and first.kind != "agd") as reads,
    ):
        totals = Totals(reads.header)
        reads = _counted(replace(reads, batches=primary(reads.batches)) if is_fastq else reads, totals)
        if mate_output is None:
            write_reads(first, reads, options, runtime)
        elif count := write_mates(targets, singles, reads, runtime):
            fate = f"went to {singles.path}" if singles else "were left out. Name a file for them with -s"
            runtime.warnings.append(f"{count:,} of the reads have no mate, and {fate}.")
            if not singles:
                summary = _summary(first.path, totals.summary(), runtime, +set_aside)
                return replace(
                    summary,
                    rows_out=summary.rows_out - count,
                    set_aside={**summary.set_aside, "no_mate": count},
                )
        return _summary(first.path, totals.summary(), runtime, +set_aside)


def flagstat(
    source: PathLike, options: GenomicsOptions = _DEFAULTS, *, meter: Meter | None = None
) -> Summary:
    """Count flags. `details["samples"][0]["flagstat"]` has each line's passed and failed records."""
    path = locate(source)
    if is_cram(path):
        with direct_runtime([path], [], options, meter, "flagstat") as runtime:
            totals = Totals(Header([], []))
            totals.add_flags(count_cram_flags(path, runtime))
    else:
        totals, runtime = _measure(path, options, meter, "flagstat")
    return _summary(path, totals.summary(), runtime)


def stats(source: PathLike, options: GenomicsOptions = _DEFAULTS, *, meter: Meter | None = None) -> str:
    """The summary numbers and insert sizes of `samtools stats`, as its text."""
    measured = _measure(locate(source), options, meter, "stats")[0].stats
    assert measured is not None
    return measured.text()


def idxstats(source: PathLike, options: GenomicsOptions = _DEFAULTS, *, meter: Meter | None = None) -> str:
    """Each contig's length and its mapped and unmapped records, as the text of `samtools idxstats`.

    A local BAM file's index is used if it is not older than the file. Otherwise every record is read.
    """
    path = locate(source)
    if _has_current_index(path):
        import pysam

        try:
            return str(pysam.idxstats(str(path.absolute())))
        except pysam.utils.SamtoolsError:
            raise InputError(
                path, "its index is damaged. Make it again with `tailrace genomics index`."
            ) from None
    measured = _measure(path, options, meter, "idxstats")[0].stats
    assert measured is not None
    return measured.idxstats()


def index(
    source: PathLike,
    output: PathLike | None = None,
    options: GenomicsOptions = _DEFAULTS,
    *,
    csi: bool = False,
) -> Location:
    """Index a BAM or CRAM file that is sorted by coordinate, and return the index's path.

    BAM gets a BAI index, or a CSI index if `csi` is set or a contig is too long for BAI.
    """
    path, target = locate(source), None if output is None else locate(output)
    if target and kind_of(target.name):  # As after `index *.bam`, which would replace the second file.
        raise UsageError(f"{target}: this names a file of reads, not an index. Index one file at a time.")
    if is_pipe(path):
        raise UsageError("only a file can have an index, and this is a pipe.")
    with direct_runtime([path], [], options, None, "index") as runtime:
        if target:
            check_output(target, [path])
        return write_index(path, runtime, target, csi=csi)


def verify(path: PathLike) -> str:
    """Read every record and checksum, and check the order that the header claims. Says what was found."""
    location, count = locate(path), 0
    with (
        direct_runtime([location], [], _DEFAULTS, None, "") as runtime,
        open_reads([location], runtime) as reads,
    ):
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


def _one_lane(files: PathLike | Sequence[PathLike]) -> list[Location]:
    paths = as_locations(files)
    if len(paths) not in (1, 2) or len(set(paths)) < len(paths):
        raise UsageError("name one file of reads, or two different FASTQ files of mates.")
    return paths


def _singles_beside(target: Target) -> Target:
    stem = stem_of(target.path.name)
    return replace(target, path=target.path.with_name(f"{stem}.singles{target.path.name.removeprefix(stem)}"))


def _has_current_index(path: Location) -> bool:
    if not isinstance(path, Path) or not path.is_file() or kind_of(path.name) != "bam":
        return False
    indexes = [file for file in (Path(f"{path}.bai"), Path(f"{path}.csi")) if file.exists()]
    is_current = bool(indexes) and all(file.stat().st_mtime >= path.stat().st_mtime for file in indexes)
    return is_current and index_suffix(path) != ".crai"


def _measure(
    path: Location, options: GenomicsOptions, meter: Meter | None, label: str
) -> tuple[Totals, Runtime]:
    with (
        direct_runtime([path], [], options, meter, label) as runtime,
        open_reads([path], runtime, detail="all" if label == "stats" else "flags") as reads,
    ):
        totals = Totals(reads.header, stats=label != "flagstat")
        for found in runtime.map(totals.measure, reads.batches):
            totals.add(found)
    return totals, runtime


def _sort(
    sources: Sequence[PathLike],
    target: Target,
    options: GenomicsOptions,
    meter: Meter | None,
    *,
    combined: Collection[str] | None = None,
    clear: bool = False,
) -> Summary:
    """With `combined`, this is a merge, whose inputs must be sorted."""
    paths = as_locations(sources)
    if target.kind == "fastq":
        raise UsageError(
            f"{target.path}: sorted reads are written as BAM, SAM, CRAM or AGD. Then use convert."
        )
    if target.index and not (
        options.order == "coordinate" and target.kind in ("bam", "cram") and target.is_file
    ):
        raise UsageError("only a BAM or CRAM file that is sorted by coordinate can have an index.")
    namesakes = Counter(path.name for path in paths)

    def opened() -> Generator[Reads]:
        for number, path in enumerate(paths, 1):
            label = f"{path.name}-{number}" if namesakes[path.name] > 1 else path.name
            with open_reads([path], runtime, label=label) as reads:
                advice = "Sort it first, or give the order that it has (-n or -N)."
                batches = reads.batches if combined is None else checked_order(reads, options.order, advice)
                reads = replace(reads, batches=map(unmarked, batches) if clear else batches)
                yield with_traits(reads) if options.marks else reads

    with direct_runtime(paths, [target], options, meter, "sort") as runtime:
        whole = sort_whole(opened(), options, runtime, combined or ())
        doubts = barcode_doubts(paths[0].name, whole.counts or {}, options)
        runtime.warnings.extend(require_accepted(doubts, options.accept))
        measured = Output(target, whole.header, whole.counts, options, runtime).write(whole.merger)
        measured["device"] = whole.merger.engine.device()
        read = sum(step["records"] for step in runtime.goodput.steps if step["step"] == "sort")
        removed = read - sum(measured["flagstat"]["total"]) if target.drops_duplicates else 0
        return _summary(target.path, measured, runtime, +Counter(duplicates=removed))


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
