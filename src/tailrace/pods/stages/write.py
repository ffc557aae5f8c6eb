"""The second stage: turn pieces of checked lists into YAML."""

from __future__ import annotations

import itertools

import pyarrow as pa

from tailrace.pods.manifests.objects import node_template, pod_template, preamble
from tailrace.pods.manifests.templating import SEPARATOR, render
from tailrace.pods.options import PodsOptions
from tailrace.sdk import Job, atomic_write
from tailrace.sdk.contract import Json
from tailrace.sdk.storage import open_read
from tailrace.sdk.threads import map_ordered

#: More threads than this only wait for the one that writes, each holding megabytes of text.
_MAX_THREADS = 4


def write_pieces(job: Job[PodsOptions], shard: Json) -> Json:
    job.meter.start(sum(piece["objects"] for piece in shard["pieces"]), "objects")
    for piece in shard["pieces"]:
        _write_piece(job, piece)
    return {}


def _write_piece(job: Job[PodsOptions], piece: Json) -> None:
    is_pods = piece["kind"] == "pods"
    template = pod_template if is_pods else node_template

    def as_yaml(batch: pa.RecordBatch) -> pa.Buffer:
        text = render(template(batch, job.options), len(batch))
        job.meter.advance(len(batch))
        return text

    target = job.output / piece["target"] if piece["is_whole"] else job.work / piece["name"]
    with (
        open_read(job.work / f"{piece['name']}.arrow") as source,
        atomic_write(target, durable=False) as file,
    ):
        texts = map_ordered(as_yaml, pa.ipc.open_stream(source), min(job.threads, _MAX_THREADS))
        if piece["is_first"]:
            opening = (preamble(job.options).encode() if is_pods else b"") or next(texts, b"")
            texts = itertools.chain([opening[len(SEPARATOR) :]], texts)
        for text in texts:
            file.write(memoryview(text))
