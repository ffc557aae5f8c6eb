"""The `match` stage: one shard decides which documents go, and writes `removed.parquet`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.errors import one_line
from tailrace.words.clean.corpus import Cleaning, CleanJob
from tailrace.words.clean.describe import FILES
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.finding.rereading import is_digest_of
from tailrace.words.matching.describing import encoded
from tailrace.words.matching.matcher import Matched, Matcher
from tailrace.words.profiles.documents import in_row_groups, read_documents
from tailrace.words.profiles.summary import Profile
from tailrace.words.profiles.tables import table_writer
from tailrace.words.text.strings import present_rows

REMOVED = "removed"
SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "row": pa.int64(),
        "reason": pa.string(),
        "match_file": pa.string(),
        "match_row": pa.int64(),
    }
)

_REASONS = ("near_duplicate", "duplicate", "leak")
_SHOWN = 50


def plan(job: CleanJob, results: Results) -> list[Json]:
    profile = Cleaning(job).profile
    if not is_digest_of(profile, sum(int(result["digest"]) for result in results["describe"])):
        cause = "its files no longer hold the documents that it counted."
        raise InputError(profile.folder, f"{cause} Profile them again, and then clean them.")
    return [{"firsts": [result["first"] for result in results["describe"]]}]


def run(job: CleanJob, shard: Json) -> Json:
    cleaning, places = Cleaning(job), _Places()
    matcher = Matcher(cleaning.similarity, ResourceBudget.of(job).share(0.5))
    labels = dict(zip((one_line(file.path) for file in cleaning.sources.files), cleaning.labels, strict=True))

    def own_batches() -> Iterator[pa.RecordBatch]:
        for first in shard["firsts"]:
            yield from read_documents(cleaning.shard_folder(first), is_signed=True)

    for profile, label in cleaning.earlier:
        for batch in read_documents(profile.folder, is_signed=True):
            matcher.add(batch)
            places.add(batch, label)
    first_own = matcher.documents
    for batch in own_batches():
        matcher.add(batch)
        places.add(batch, labels.__getitem__)
    leaks = _stored_leaks(cleaning.profile)
    removed = _removed(own_batches(), first_own, matcher.finish(first_own), places.finish(), leaks)
    reasons, shown = Counter[str](), list[list[object]]()
    with table_writer(job.output, REMOVED, SCHEMA, cleaning.profile.summary) as writer:
        for batch in in_row_groups(chain(removed, _bad_records(cleaning, shard["firsts"])), SCHEMA):
            writer.write_batch(batch)
            reasons.update(batch["reason"].to_pylist())
            shown += [list(row.values()) for row in batch[: _SHOWN - len(shown)].to_pylist()]
    return {"reasons": reasons, "shown": shown}


class _Places:
    """The file and the row of every document, by its number."""

    def __init__(self) -> None:
        self._labels: list[str] = []
        self._files, self._rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]

    def add(self, batch: pa.RecordBatch, label: Callable[[str], str]) -> None:
        files = batch["file"].dictionary_encode()
        self._files.append(to_numpy(files.indices).astype(np.int64) + len(self._labels))
        self._rows.append(to_numpy(batch["row"]).copy())
        self._labels += map(label, files.dictionary.to_pylist())

    def finish(self) -> Callable[[Ints], tuple[pa.Array, pa.Array]]:
        labels, files, rows = encoded(self._labels), np.concatenate(self._files), np.concatenate(self._rows)
        return lambda numbers: (labels.take(files[numbers]).to_arrow(pa.string()), to_arrow(rows[numbers]))


def _stored_leaks(profile: Profile) -> pa.RecordBatch | None:
    batches = read_documents(profile.folder) if profile.summary.leaked_documents else ()
    leaks = [batch.select(["fingerprint", "leak_file", "leak_row"]).drop_null() for batch in batches]
    return pa.concat_batches(leaks) if leaks else None


def _removed(
    batches: Iterator[pa.RecordBatch],
    first: int,
    matched: Matched,
    place_of: Callable[[Ints], tuple[pa.Array, pa.Array]],
    stored_leaks: pa.RecordBatch | None,
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        numbers, leak = first + np.arange(len(batch)), [batch["leak_file"], batch["leak_row"]]
        if stored_leaks:
            stored = stored_leaks.take(pc.index_in(batch["fingerprint"], stored_leaks["fingerprint"]))
            leak = [pc.coalesce(*pair) for pair in zip(leak, stored.columns[1:], strict=True)]
        is_leak = present_rows(leak[1])
        rows = np.flatnonzero(is_leak | (matched.matches[numbers] != numbers))
        reasons = encoded(_REASONS).take(np.where(is_leak, 2, matched.is_exact[numbers])[rows])
        matches = zip(leak, place_of(matched.matches[numbers[rows]]), strict=True)
        columns = [*place_of(numbers[rows]), reasons.to_arrow(pa.string())]
        columns += [pc.coalesce(question.take(to_arrow(rows)), copy) for question, copy in matches]
        yield pa.RecordBatch.from_arrays(columns, schema=SCHEMA)
        first += len(batch)


def _bad_records(cleaning: Cleaning, firsts: Sequence[int]) -> Iterator[pa.RecordBatch]:
    """Those that the profile set aside. They cannot be copied."""
    files = (
        file for first in firsts for file in json.loads((cleaning.shard_folder(first) / FILES).read_bytes())
    )
    for label, file in zip(cleaning.labels, files, strict=True):
        if rows := [{"file": label, "row": row, "reason": "bad_record"} for row in file["bad_rows"]]:
            yield pa.RecordBatch.from_pylist(rows, SCHEMA)
