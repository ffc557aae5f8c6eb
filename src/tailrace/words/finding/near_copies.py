"""List clusters of near-duplicates, from a profile's signatures or else from its sources."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailrace.sdk.arrays import Ints
from tailrace.sdk.arrow import to_arrow, to_numpy
from tailrace.sdk.contract import Json
from tailrace.sdk.direct import direct_job
from tailrace.sdk.errors import one_line
from tailrace.sdk.storage.locations import Location
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.finding.copies import locate_texts
from tailrace.words.finding.rereading import ReadBlock, Rereader
from tailrace.words.finding.results import Copies, Document, Duplicates
from tailrace.words.matching.describing import Describer, encoded, ids_of, places_of
from tailrace.words.options import DEFAULT_SIMILARITY, WordsOptions
from tailrace.words.profiles.documents import read_documents, write_documents
from tailrace.words.text.strings import SLICE_BYTES, Strings, spans
from tailrace.words.text.tokenizer import tokenize


def described(reader: Rereader, describer: Describer) -> Iterator[tuple[ReadBlock, list[pa.RecordBatch]]]:
    """Each block of the sources, with its rows of the documents table."""

    def describe(block: ReadBlock) -> list[pa.RecordBatch]:
        texts, parts, batches = block.texts, block.parts, []
        ids = Strings.concat([ids_of(part.documents) for part in parts])
        places = np.concatenate(
            [places_of(p.documents, n, p.unit, p.first_row()) for n, p in enumerate(parts)]
        )
        files = encoded([one_line(part.file) for part in parts])
        for rows in spans(texts.lengths, SLICE_BYTES):
            words = tokenize(texts[rows], describer.tokenizer)
            counts = describer.describe(texts[rows], words, places[rows], ids[rows])
            batches.append(describer.as_batch(counts, files))
        return batches

    return reader.scan(describe)


def find_near_duplicates(
    reader: Rereader, limit: int | None, each: int | None, options: WordsOptions
) -> Duplicates:
    folder, summary = reader.profile.folder, reader.profile.summary
    similarity = options.near_duplicates or summary.near_duplicates or DEFAULT_SIMILARITY
    with direct_job(options, []) as job:
        if similarity != summary.near_duplicates:
            if summary.near_duplicates:
                batches = read_documents(folder, is_signed=True)
            else:
                reader.require_sources(" To list only exact copies, use --exact.")
                blocks = described(reader, Describer(summary.tokenizer, True, None))
                batches = (batch for _, some in blocks for batch in some)
            folder, origin = job.work, summary.model_copy(update={"near_duplicates": similarity})
            write_documents(folder, batches, origin, ResourceBudget.of(job).share(0.5))
        warnings = None if summary.near_duplicates else reader.require_unchanged(options.accept)
        groups = _largest_clusters(reader, folder, limit or sys.maxsize, each or sys.maxsize)
    return Duplicates(groups, reader.warnings() if warnings is None else warnings)


def _largest_clusters(reader: Rereader, folder: Location, limit: int, each: int) -> list[Copies]:
    parts = [to_numpy(batch["cluster"]).copy() for batch in read_documents(folder)]
    clusters = np.concatenate([np.empty(0, np.int64), *parts])
    sizes = np.bincount(clusters)
    largest = np.flatnonzero(sizes > 1)
    largest = largest[np.argsort(-sizes[largest], kind="stable")[:limit]]
    is_listed, first, members = _first_members(clusters, largest, each), 0, defaultdict(list)
    for batch in read_documents(folder):
        rows = to_arrow(np.flatnonzero(is_listed[first : first + len(batch)]))
        for row in batch.select(["cluster", "fingerprint", "file", "row", "unit"]).take(rows).to_pylist():
            members[row["cluster"]].append(row)
        first += len(batch)
    texts = list({row["fingerprint"] for rows in members.values() for row in rows})
    located = locate_texts(reader, Strings.of(texts), np.ones(len(texts), np.int64), 1)
    excerpts = {key: d.excerpt for key, copies in zip(texts, located, strict=True) for d in copies.documents}
    paths = reader.sources.paths_by_name()

    def document(row: Json) -> Document:
        excerpt = excerpts.get(row["fingerprint"], "")
        return Document(paths.get(row["file"]) or row["file"], row["row"], row["unit"], excerpt)

    return [
        Copies(members[n][0]["fingerprint"].hex(), int(sizes[n]), list(map(document, members[n])))
        for n in largest.tolist()
    ]


def _first_members(clusters: Ints, wanted: Ints, each: int) -> NDArray[np.bool_]:
    members = np.flatnonzero(np.isin(clusters, wanted))
    members = members[np.argsort(clusters[members], kind="stable")]
    ranks = np.arange(len(members)) - np.searchsorted(clusters[members], clusters[members])
    is_listed = np.zeros(len(clusters), np.bool_)
    is_listed[members[ranks < each]] = True
    return is_listed
