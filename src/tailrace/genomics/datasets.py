"""The tables for SQL of a published dataset."""

from __future__ import annotations

import json
from typing import Any

from tailrace.genomics.identity.rows import Row, read_rows
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location

_SAMPLE_FIGURES = (
    "mapped_percent",
    "duplicate_percent",
    "optical_duplicate_percent",
    "mean_depth",
    "covered_percent",
    "target_depth",
    "target_20x_percent",
    "q30_percent",
    "trimmed_percent",
    "contamination_percent",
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


def _details(folder: Location) -> Json:
    return json.loads((folder / "manifest.json").read_bytes())["details"]


def _samples(folder: Location) -> list[Json]:
    return _details(folder)["samples"]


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


def identity_table(folder: Location) -> Any:
    rows = [*read_rows(folder), *(Row(*row) for row in _details(folder).get("earlier_identity", ()))]
    texts, numbers = (
        ["kind", "sample", "first", "second", "verdict"],
        ["agreement_percent", "contamination_percent"],
    )
    cells = [[getattr(row, name) for name in (*texts, "sites", *numbers)] for row in rows]
    return _table(texts, ["sites"], numbers, cells)
