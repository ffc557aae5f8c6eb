"""The second stage: turn pieces of checked lists into YAML."""

from __future__ import annotations

import itertools

import pyarrow as pa

from tailrace.pods.batches.columns import Batch, length
from tailrace.pods.batches.files import BatchFile
from tailrace.pods.manifests.objects import node_documents, pod_documents, preamble
from tailrace.pods.manifests.templating import SEPARATOR, as_bytes
from tailrace.pods.options import PodsOptions
from tailrace.sdk import Job, atomic_write
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.atomic import syncing_meanwhile
from tailrace.sdk.threads import map_ordered

#: More threads than this only wait for the one that writes.
_MAX_THREADS = 4
_MAX_BATCH_ROWS = 16384
#: A thread has two batches in hand, and holds a pod's text up to three times while it puts it together.
_BYTES_PER_ROW = 12_000


def write_pieces(job: Job[PodsOptions], shard: Json) -> Json:
    job.meter.start(sum(piece["objects"] for piece in shard["pieces"]), "objects")
    for piece in shard["pieces"]:
        _write_piece(job, piece)
    return {}


def _write_piece(job: Job[PodsOptions], piece: Json) -> None:
    is_pods = piece["kind"] == "pods"
    documents = pod_documents if is_pods else node_documents

    def as_yaml(batch: Batch) -> pa.Buffer:
        text = as_bytes(documents(batch, job.options))
        job.meter.advance(length(batch))
        return text

    threads = min(job.threads, _MAX_THREADS)
    batch_rows = min(_MAX_BATCH_ROWS, max(1024, job.memory // threads // _BYTES_PER_ROW))
    source = BatchFile(job.work / f"{piece['target']}.batches")
    batches = source.rows(piece["first"], piece["first"] + piece["objects"], batch_rows)
    target = job.output / piece["target"] if piece["is_whole"] else job.work / piece["name"]
    with atomic_write(target, durable=False) as file, syncing_meanwhile(file):
        texts = map_ordered(as_yaml, batches, threads)
        if piece["is_first"]:
            opening = (preamble(job.options).encode() if is_pods else b"") or next(texts, b"")
            texts = itertools.chain([opening[len(SEPARATOR) :]], texts)
        for text in texts:
            file.write(memoryview(text))
