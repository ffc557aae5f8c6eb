"""Published datasets, of any release: their tables for SQL, and whether one of release 1.0 still holds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tailrace.genomics.delivery.grouping import group_by_names
from tailrace.genomics.delivery.partition import read_heads
from tailrace.genomics.delivery.read_names import flowcell_lane, platform_of
from tailrace.genomics.delivery.samples import is_sequencers_sheet, is_sheet, read_files
from tailrace.genomics.delivery.sheet import read_sheet
from tailrace.genomics.readers.names import kind_of
from tailrace.sdk import InputError, TailraceError
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import FileInfo, Location, file_info, locate

_SAMPLE_FIGURES = (
    "mapped_percent",
    "duplicate_percent",
    "optical_duplicate_percent",
    "mean_depth",
    "covered_percent",
)
_FLAG_COUNTS = {
    "records": "total",
    "reads": "primary",
    "mapped": "primary_mapped",
    "duplicates": "primary_duplicates",
    "paired": "paired",
    "properly_paired": "properly_paired",
}
# The columns of `samtools coverage`, but for the start, which is always 1.
_COVERAGE_COUNTS = ("length", "reads", "covered_bases")
_COVERAGE_MEANS = ("covered_percent", "mean_depth", "mean_base_quality", "mean_mapping_quality")


def _samples(folder: Location) -> list[Json]:
    return json.loads((folder / "manifest.json").read_bytes())["details"]["samples"]


def _table(texts: list[str], counts: list[str], numbers: list[str], rows: list[list[Any]]) -> Any:
    import pyarrow as pa

    kinds = [(texts, pa.string()), (counts, pa.int64()), (numbers, pa.float64())]
    schema = pa.schema([(name, kind) for names, kind in kinds for name in names])
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def samples_table(folder: Location) -> Any:
    rows = [
        [
            sample["name"],
            *(sum(sample["flagstat"][line]) for line in _FLAG_COUNTS.values()),
            *map(sample.get, _SAMPLE_FIGURES),
        ]
        for sample in _samples(folder)
    ]
    return _table(["sample"], list(_FLAG_COUNTS), list(_SAMPLE_FIGURES), rows)


def coverage_table(folder: Location) -> Any:
    rows = []
    for sample in _samples(folder):
        file = folder / f"{sample['name']}.coverage"
        for line in file.read_bytes().decode(errors="replace").split("\n")[1:-1] if file.exists() else []:
            contig, _, *cells = line.split("\t")
            rows.append([sample["name"], contig, *map(int, cells[:3]), *map(float, cells[3:])])
    return _table(["sample", "contig"], list(_COVERAGE_COUNTS), list(_COVERAGE_MEANS), rows)


def why_outdated(manifest: Json) -> str | None:
    """Why this release would give other reads, flags or read groups than release 1.0 did."""
    try:
        return next(_differences(manifest), None)
    except InputError as error:
        return f"its files are now refused: {error}"
    except (OSError, TailraceError):  # Files that are gone or away cannot be run again either.
        return None


def _differences(manifest: Json) -> Iterator[str]:
    def found(entry: Json) -> FileInfo:
        return replace(file_info(locate(entry["path"], manifest["home"])), name=entry["name"])

    options, old = manifest["options"], manifest["details"]["samples"]
    is_marked = options.get("mark_duplicates", True) and options.get("order", "coordinate") == "coordinate"
    if is_marked and any(len(_libraries(manifest["folder"] / f"{sample['name']}.bam")) > 1 for sample in old):
        yield "reads of different libraries are no longer duplicates of each other"
    inputs = list(map(found, manifest["inputs"]))
    sheets = [*map(found, manifest["side_inputs"].get("sample_sheet", []))]
    sheets += [file for file in inputs if is_sheet(file.name) and not is_sequencers_sheet(file)]
    files = read_files(inputs)
    heads = read_heads(tuple(files), None)
    samples = (
        read_sheet(sheets[0].path, files, heads, None) if sheets else group_by_names(files, heads)
    ).samples
    new = {sample.name: {file.name for lane in sample.lanes for file in lane.files} for sample in samples}
    if new != {sample["name"]: set(sample["files"]) for sample in old}:
        yield "its files now make other samples"
    if any(flowcell_lane(head.first_name) or platform_of(head.first_name) for head in heads.values()):
        yield "read groups now come from the reads' names"
    if any("\t" in title or ":Z:" in title for head in heads.values() for title in head.titles):
        yield "tags in FASTQ comments are now kept"
    for sample, before in zip(samples, old, strict=True):
        is_paired = any(len(lane.parts[0]) > 1 for lane in sample.lanes)
        is_paired |= any(heads[file].is_interleaved for file in new[sample.name] if file in heads)
        if is_paired and not sum(before["flagstat"]["paired"]):
            yield "its mates were aligned as single reads"
        if any(lane.library and lane.kind != "fastq" for lane in sample.lanes):
            yield "the sample sheet's libraries now apply to aligned reads too"
    for file in (file for file in files if file.name not in heads):
        yield from _differences_in(file, bool(options.get("reference")))


def _libraries(bam: Location) -> set[str | None]:
    from tailrace.genomics.readers.bam import read_bam
    from tailrace.genomics.readers.streams import chunks_of
    from tailrace.genomics.records.header import value_of

    try:
        return {value_of(line, "LB") for line in read_bam(bam, chunks_of(bam), 1).header.of_kind("RG")}
    except InputError:  # Damage is not a reason to be stale, and `verify` reports it.
        return set()


def _differences_in(file: FileInfo, has_reference: bool) -> Iterator[str]:
    """By the first records of a file that is not FASTQ."""
    from tailrace.genomics import GenomicsOptions
    from tailrace.genomics.agd.metadata import Dataset
    from tailrace.genomics.direct import direct_runtime
    from tailrace.genomics.readers.files import open_reads

    if kind_of(file.name) == "agd":
        metadata = Dataset.open(file.path).metadata
        if "results" in metadata.columns and not metadata.tailrace:
            yield "Persona's reverse reads, mates and supplementary records are now read as it wrote them"
    elif has_reference and kind_of(file.name) != "cram":
        with (
            direct_runtime([file.path], [], GenomicsOptions(threads=1), None, "") as runtime,
            open_reads([file.path], runtime) as reads,
        ):
            if not reads.header.contigs:
                yield "aligning now keeps the reads' tags"
