"""The `write` stage: each shard copies some of the files without their removed records."""

from __future__ import annotations

import json
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk import Summary, atomic_write
from tailrace.sdk.contract import InputChanged, Json, Results
from tailrace.sdk.storage.locations import file_info, threads_to_read
from tailrace.sdk.summary import counted
from tailrace.sdk.threads import map_ordered
from tailrace.words.clean.corpus import Cleaning, CleanJob
from tailrace.words.clean.describe import FILES
from tailrace.words.clean.match import REMOVED, SCHEMA
from tailrace.words.matching.describing import encoded
from tailrace.words.profiles.tables import read_checked
from tailrace.words.readers.compressing import compressing_like

CLEAN = "clean"

_FIGURES = {
    "duplicate": "duplicate_documents",
    "near_duplicate": "near_duplicate_documents",
    "leak": "leaked_documents",
}


def plan(job: CleanJob, results: Results) -> list[Json]:
    return [{"first": result["first"], "stop": result["stop"]} for result in results["describe"]]


def run(job: CleanJob, shard: Json) -> Json:
    cleaning, own = Cleaning(job), slice(shard["first"], shard["stop"])
    reader, labels, names = cleaning.reader(**shard), cleaning.labels[own], cleaning.names[own]
    described = json.loads((cleaning.shard_folder(shard["first"]) / FILES).read_bytes())
    removed, wanted = defaultdict[str, set[int]](set), encoded(labels).to_arrow(pa.string())
    for batch in read_checked(job.output, REMOVED, SCHEMA, SCHEMA.names[3:]):
        rows = batch.filter(pc.is_in(batch["file"], wanted))
        for label, row in zip(rows["file"].to_pylist(), rows["row"].to_pylist(), strict=True):
            removed[label].add(row)

    def copy(number: int) -> None:
        file, seen, rows = reader.files[number], described[number], removed[labels[number]]
        if len(rows) < seen["records"]:  # A file with nothing left is not written.
            with (
                atomic_write(job.output / CLEAN / names[number], durable=False) as target,
                compressing_like(file.now, target) as stream,
            ):
                file.open().copy_without(rows, stream)
        now = file_info(file.now.path)
        if (now.size, now.stamp) != (seen["size"], seen["stamp"]):
            raise InputChanged(now.path)
        job.meter.advance(now.size)

    job.meter.start(sum(file["size"] for file in described), "bytes")
    threads = min(job.threads, threads_to_read(file.now for file in reader.files))
    list(map_ordered(copy, range(len(names)), threads))
    return {}


def finish(job: CleanJob, results: Results) -> Summary:
    cleaning, (matched,) = Cleaning(job), results["match"]
    records, reasons = sum(result["records"] for result in results["describe"]), matched["reasons"]
    removed = {figure: reasons.get(reason, 0) for reason, figure in _FIGURES.items()}
    kept, bad_files = records - sum(reasons.values()), cleaning.profile.summary.bad_files
    is_searched = job.options.test_sets or cleaning.profile.summary.test_sets
    return Summary(
        unit="documents",
        rows_in=records,
        rows_out=kept,
        set_aside=removed | ({"bad_records": reasons["bad_record"]} if "bad_record" in reasons else {}),
        on_purpose=[*removed, "bad_records"],  # The profile set those aside, and said so.
        figures={"documents": kept}
        | {k: n for k, n in removed.items() if is_searched or k != _FIGURES["leak"]},
        details={"near_duplicates": cleaning.similarity, "earlier_profiles": len(job.sources) - 1},
        warnings=[f"not copied: {counted(len(bad_files), 'files')} that the profile set aside."]
        if bad_files
        else [],
        chart_data={"removed": matched["shown"]},
    )
