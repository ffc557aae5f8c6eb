"""The two files that data-prep-kit's profiler writes, for the scripts that read them."""

from __future__ import annotations

import csv
import io
import time

from tailrace.sdk import atomic_write, write_json
from tailrace.sdk.storage.locations import Location
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.summary import ProfileSummary
from tailrace.words.profiles.tables import read_batches

KIT_FILES = (_CSV := "words.csv", _METADATA := "metadata.json")


def write_kit_files(folder: Location, summary: ProfileSummary, options: WordsOptions, started: float) -> None:
    table_bytes = 0
    with atomic_write(folder / _CSV, durable=False) as file:
        for batch in read_batches(folder, "words", summary):
            rows = io.StringIO()
            csv.writer(rows).writerows(
                zip(batch["word"].to_pylist(), batch["count"].to_pylist(), strict=True)
            )
            file.write(rows.getvalue().encode())
            table_bytes += batch["word"].nbytes + batch["count"].nbytes
    ended = time.time()
    metadata = {
        "format_version": 1,
        "job details": {
            "job category": "preprocessing",
            "job name": "profiler",
            "job type": "tailrace",
            "start_time": _clock(started),
            "end_time": _clock(ended),
            "status": "success",
        },
        "job_input_params": {"doc_column": options.doc_column, "tokenizer": summary.tokenizer},
        "job_output_stats": {
            "source_files": summary.source_files,
            "source_size": summary.source_bytes,
            "source_doc_count": summary.documents + summary.null_documents,
            "result_files": 0,
            "result_doc_count": 0,
            "processing_time": round(ended - started, 3),
            "unique words": summary.distinct_words,
            "words memory, GB": table_bytes / 2**30,
            **({"failed_reads": len(summary.bad_files)} if summary.bad_files else {}),
        },
    }
    write_json(folder / _METADATA, metadata, durable=False)


def _clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
