"""The sample sheet: a row for each lane, with nf-core's column names or plain ones."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from tailrace.genomics.delivery.samples import Lane, Sample, gather_samples, guess_names, name_fault
from tailrace.sdk import InputError
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import FileInfo, Location
from tailrace.sdk.tables import open_table

_COLUMNS = {
    "sample": ["sample", "sample_id", "sample_name"],
    "file": ["fastq_1", "read_1", "r1", "file", "bam", "cram", "agd"],
    "mate": ["fastq_2", "read_2", "r2"],
    "read_group": ["read_group"],
    "library": ["library"],
    "platform": ["platform"],
}
_NO_VALUE = {"NA", "N/A", "NULL", "NONE", "NAN", "-"}


def read_sheet(
    path: Location, files: Sequence[FileInfo], encoding: str | None
) -> tuple[list[Sample], list[FileInfo]]:
    """The samples, and those of `files` that the sheet leaves out."""
    unused, lanes = {file.name: file for file in files}, []
    for line, row in _rows(path, encoding):
        if fault := name_fault(row["sample"]):
            raise InputError(path, f"{shown(row['sample'])} {fault}.", f"line {line}, column sample")
        if not row["file"]:
            raise InputError(path, "the row names no file.", f"line {line}")
        found = []
        for name in filter(None, (row["file"], row["mate"])):
            matches = _matching(name, files)
            if len(matches) != 1 or unused.pop(matches[0].name, None) is None:
                causes = [
                    "is not among the partition's files of reads",
                    "is listed twice",
                    "could be several files",
                ]
                raise InputError(path, f"{shown(name, 200)} {causes[min(len(matches), 2)]}.", f"line {line}")
            found += matches
        read_group = row["read_group"] or guess_names(found[0].name)[1]
        lanes.append((row["sample"], Lane(found, read_group, row["library"], row["platform"], True)))
    if not lanes:
        raise InputError(path, "it lists no samples.")
    return gather_samples(lanes), list(unused.values())


def _rows(path: Location, encoding: str | None) -> Iterator[tuple[int, dict[str, str]]]:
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
                    (v for v in values if v and (field == "sample" or v.upper() not in _NO_VALUE)), ""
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
