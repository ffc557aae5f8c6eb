"""The sample sheet: a row for each lane, with nf-core's column names or plain ones."""

from __future__ import annotations

import csv
import io
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tailrace.genomics.delivery.file_names import holds_no_samples_reads
from tailrace.genomics.delivery.grouping import Grouping, listed, names_for
from tailrace.genomics.delivery.pairing import out_of_step
from tailrace.genomics.delivery.read_names import Head, platform_of
from tailrace.genomics.delivery.samples import Lane, Sample, gather_samples, name_fault
from tailrace.sdk import InputError
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import FileInfo, Location

_COLUMNS = {
    "patient": ["patient", "patient_id", "subject", "subject_id", "donor", "individual"],
    "sample": ["sample", "sample_id", "sample_name"],
    "lane": ["lane"],
    "file": ["fastq_1", "read_1", "r1", "file", "bam", "cram", "agd"],
    "mate": ["fastq_2", "read_2", "r2"],
    "barcodes": ["fastq_umi", "fastq_barcode"],
    "read_group": ["read_group"],
    "library": ["library"],
    "platform": ["platform"],
}
#: A spreadsheet would take a cell that starts with one of these for a formula.
_FORMULA_STARTS = "=+-@"
_NO_VALUE = {"NA", "N/A", "NULL", "NONE", "NAN", "-"}


def read_sheet(
    path: Location, files: Sequence[FileInfo], heads: Mapping[str, Head], encoding: str | None
) -> Grouping:
    unused, lanes = {file.name: file for file in files}, list[tuple[str, Lane]]()
    rows = list(_rows(path, encoding))
    for (line, row), sample in zip(rows, _sample_names(path, rows), strict=True):
        if not row["file"]:
            raise InputError(path, "the row names no file.", f"line {line}")
        found = []
        for name in filter(None, (row["file"], row["mate"], row["barcodes"])):
            matches = _matching(name, files)
            if len(matches) != 1 or unused.pop(matches[0].name, None) is None:
                causes = [
                    "is not among the partition's files of reads",
                    "is listed twice",
                    "could be several files",
                ]
                raise InputError(path, f"{shown(name, 200)} {causes[min(len(matches), 2)]}.", f"line {line}")
            found += matches
        barcodes = found.pop() if row["barcodes"] else None
        if barcodes and not all(file.name in heads for file in (*found, barcodes)):
            raise InputError(path, "a file of UMIs and its reads must both be FASTQ.", f"line {line}")
        if len({heads[file.name].key for file in found if file.name in heads}) > 1:
            raise out_of_step(found[0], found[1], heads)
        name = f"{sample}.{row['lane'].removesuffix('.0')}" if row["lane"] else names_for(found[0].name)[1]
        lane = Lane([found], name, row["read_group"], row["library"], row["platform"], True, barcodes)
        if lanes and lanes[-1][0] == sample and _continues(lanes[-1][1], lane, heads):
            lanes[-1] = sample, replace(lanes[-1][1], parts=[*lanes[-1][1].parts, found])
        else:
            lanes.append((sample, lane))
    if not lanes:
        raise InputError(path, "it lists no samples.")
    omitted = [file for file in unused.values() if not holds_no_samples_reads(file.name)]
    doubts = [Doubt("split-mates", message) for message in _split_mates(lanes, heads)]
    if omitted:
        cause = f"{path.name} omits files of reads, which would not be read: {listed(omitted)}."
        doubts.append(Doubt("unlisted-files", f"{cause} Add their rows, or move them away."))
    return Grouping(gather_samples(lanes), doubts=doubts)


def sheet_text(samples: Sequence[Sample]) -> str:
    """The sheet that gives these samples."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    has_barcodes = any(lane.barcodes for sample in samples for lane in sample.lanes)
    writer.writerow(["sample", "fastq_1", "fastq_2", "library", *["fastq_umi"] * has_barcodes])
    for sample in samples:
        for lane in sample.lanes:
            for part in lane.parts:
                first, mate, barcodes = map(_cell, (*[*part, None][:2], lane.barcodes))
                name, library = (value.lstrip(_FORMULA_STARTS) for value in (sample.name, lane.library))
                writer.writerow([name, first, mate, library, *[barcodes] * has_barcodes])
    return text.getvalue().rstrip("\n")


def _cell(file: FileInfo | None) -> str:
    return "./" * (file.name[0] in _FORMULA_STARTS) + file.name if file else ""


def _sample_names(path: Location, rows: Sequence[tuple[int, Mapping[str, str]]]) -> Iterator[str]:
    """A name that several patients share, such as `normal`, gets the patient's before it."""
    patients, owners = defaultdict(set), dict[str, tuple[str, str]]()
    for _, row in rows:
        patients[row["sample"]].add(row["patient"])
    for line, row in rows:
        name, owner = row["sample"], (row["patient"], row["sample"])
        if name and len(patients[name]) > 1:
            if not row["patient"]:
                cause = f"it is empty, but other rows of the sample {shown(name)} name a patient."
                raise InputError(path, cause, f"line {line}, column patient")
            name = "_".join(owner)
        if not name:
            raise InputError(path, "the row names no sample.", f"line {line}")
        if fault := name_fault(name):
            raise InputError(path, f"{shown(name)} {fault}.", f"line {line}, column sample")
        if owners.setdefault(name, owner) != owner:
            cause = f"two patients' samples would both be called {shown(name)}. Rename one."
            raise InputError(path, cause, f"line {line}, column patient")
        yield name


def _continues(last: Lane, lane: Lane, heads: Mapping[str, Head]) -> bool:
    """Whether a row is one more of the numbered files of a nanopore run."""
    files = [last.parts[-1][0], *lane.files]
    is_nanopore = all(f.name in heads and platform_of(heads[f.name].first_name) == "ONT" for f in files)
    is_alike = replace(last, parts=(), name="") == replace(lane, parts=(), name="")
    return is_nanopore and is_alike and last.name.rpartition("_")[0] == lane.name.rpartition("_")[0] != ""


def _split_mates(lanes: Sequence[tuple[str, Lane]], heads: Mapping[str, Head]) -> Iterator[str]:
    seen: dict[tuple[str, ...], str] = {}
    for name in (part[0].name for _, lane in lanes for part in lane.parts if len(part) == 1):
        head = heads.get(name, Head())
        if head.has_telling_names and (other := seen.setdefault(head.key, name)) != name:
            cause = f"{other} and {name} have the same reads' names, but the sample sheet lists them apart."
            yield f"{cause} If they are mates, put them on one row, as fastq_1 and fastq_2."


def _rows(path: Location, encoding: str | None) -> Iterator[tuple[int, dict[str, str]]]:
    from tailrace.sdk.tables.files import open_table

    table = open_table(path, [*_COLUMNS["sample"], *_COLUMNS["file"]], encoding=encoding)
    present = {field: [name for name in names if table.has(name)] for field, names in _COLUMNS.items()}
    table.require(
        [names[0] for field, names in _COLUMNS.items() if field in ("sample", "file") and not present[field]]
    )
    for rows in table.batches([name for names in present.values() for name in names]):
        cells = {name: rows.text(name, optional=True).to_pylist() for name in rows.columns}
        for number, line in enumerate(rows.lines().tolist()):
            row = {}
            for field, names in present.items():
                values = (cells[name][number].strip() for name in names)
                row[field] = next(
                    (
                        v
                        for v in values
                        if v and (field in ("sample", "patient") or v.upper() not in _NO_VALUE)
                    ),
                    "",
                )
            if any(row.values()):
                yield line, row


def _matching(written: str, files: Sequence[FileInfo]) -> list[FileInfo]:
    """A sheet can name only the partition's own files, but may have been written where they lay elsewhere."""
    name = posixpath.normpath(written.replace("\\", "/"))
    for fits in (
        lambda own: own == name,
        lambda own: "/" in own and (name.endswith(f"/{own}") or own.rpartition("/")[0] == name),
        lambda own: posixpath.basename(own) == posixpath.basename(name),
    ):
        if matches := [file for file in files if fits(file.name)]:
            return matches
    return []
