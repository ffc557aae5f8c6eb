"""The `describe` stage: each shard reads some of the files, signs their documents and looks for leaks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from tailrace.sdk import write_json
from tailrace.sdk.contract import Json, Results, share_out
from tailrace.words.clean.corpus import Cleaning, CleanJob
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.finding.near_copies import described
from tailrace.words.matching.describing import Describer
from tailrace.words.matching.test_sets import load_test_sets
from tailrace.words.profiles.documents import write_documents

#: In a shard's folder: the size, stamp, number of records and bad rows of each of its files.
FILES = "files.json"

_BYTES_PER_SHARD = 512 << 20


def plan(job: CleanJob, results: Results) -> list[Json]:
    cleaning = Cleaning(job)
    cleaning.reader()  # These fail before any work if a file, a signature or a test set is missing.
    load_test_sets(job, cleaning.tokenizer)
    sizes = [file.size for file in cleaning.sources.files]
    groups = share_out(range(len(cleaning.names)), sizes, job.shard_count(sum(sizes), _BYTES_PER_SHARD))
    return [{"first": group[0], "stop": group[-1] + 1} for group in groups]


def run(job: CleanJob, shard: Json) -> Json:
    cleaning, records = Cleaning(job), Counter[str]()
    reader, folder = cleaning.reader(**shard), cleaning.shard_folder(shard["first"])
    bad_rows: dict[str, list[int]] = {file.path: [] for file in reader.sources.files}
    describer = Describer(cleaning.tokenizer, True, load_test_sets(job, cleaning.tokenizer))

    def batches() -> Iterator[pa.RecordBatch]:
        for block, rows in described(reader, describer):
            for file, _, first_row, documents in block.parts:
                records[file] += len(documents.texts) + documents.nulls + len(documents.bad_records)
                bad_rows[file] += [first_row() + bad.row for bad in documents.bad_records]
            yield from rows

    unmatched = cleaning.profile.summary.model_copy(update={"near_duplicates": None})
    write_documents(folder, batches(), unmatched, ResourceBudget.of(job))
    reader.require_sources()
    files = [
        {"size": now.size, "stamp": now.stamp, "records": records[file.path], "bad_rows": bad_rows[file.path]}
        for file, now, _ in reader.files
    ]
    write_json(folder / FILES, files)
    return {**shard, "digest": str(reader.digest), "records": records.total()}
