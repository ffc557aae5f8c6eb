"""Between reading and building: give the names their ids, and find where the splits are cut."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError, Job
from tailrace.sdk.arrays import Array, join_records
from tailrace.sdk.contract import Json
from tailrace.sdk.errors import shown
from tailrace.sdk.resources import release_freed_memory
from tailrace.sdk.threads import map_ordered
from tailrace.traces.graphs.repair import repair_traces
from tailrace.traces.graphs.splitting import SAMPLED, Splitter, join_samples, survey_names
from tailrace.traces.ids.maps import IdMaps, add_names, operation_key
from tailrace.traces.ids.registry import register_names
from tailrace.traces.ids.vocabulary import (
    USAGE,
    NameCodes,
    Vocabulary,
    describe_counts,
    join_usage,
    name_warnings,
)
from tailrace.traces.layout import Destination, SideFiles
from tailrace.traces.options import RECORDED, TraceOptions
from tailrace.traces.readers.detect import detect_format
from tailrace.traces.spans import LINE_BITS, Name
from tailrace.traces.stages.chunks import Chunks, Sources, as_names, join_names
from tailrace.traces.stages.record_files import RecordFile, write_records
from tailrace.traces.store.span_files import Header

_LISTED_UNKNOWN = 200
_LARGE_NOTES = 4 << 20


@dataclass(frozen=True)
class Numbering:
    """What the later steps share. It passes between them as a work file."""

    names: list[Name]
    admitted: list[bool]
    ids: IdMaps
    cuts: Sequence[int]
    fills_test: bool
    sources: Sources
    lengths: list[int]  #: For each input, a bound on its spans' places in it.
    header: Header
    unknown: dict[str, int]
    warnings: list[str]

    def save(self, job: Job[TraceOptions]) -> str:
        return write_records(
            job, "numbering", vars(self) | {"ids": vars(self.ids), "header": vars(self.header)}
        )

    @classmethod
    def load(cls, job: Job[TraceOptions], name: str) -> Numbering:
        file = RecordFile(job, name)
        if is_large := file.length("notes") > _LARGE_NOTES:
            _release_memory()
        notes = file.notes
        parts = {"ids": IdMaps(**notes["ids"]), "header": Header(**notes["header"])}
        loaded = cls(**notes | parts | {"names": as_names(notes["names"])})
        if is_large:
            _release_memory()
        return loaded

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.numbered(self.names, self.ids, self.admitted)


def _release_memory() -> None:
    """Many names take much memory, and none that the step before has freed."""
    pa.default_memory_pool().release_unused()
    release_freed_memory()


@dataclass(frozen=True)
class Inherited:
    """What a merge takes over from its datasets."""

    ids: IdMaps
    ids_given: bool
    only_graphs: bool


def number_names(
    job: Job[TraceOptions], read: Sequence[Json], destination: Destination, inherited: Inherited | None
) -> Numbering:
    indexes = list(map_ordered(lambda result: RecordFile(job, result["index"]), read, job.threads))
    shifts, lengths = _join_pieces(indexes)
    names, sources = join_names(indexes, shifts)
    found = {what for result in read for what, is_found in result["found"].items() if is_found}
    joins = {"short_ids", "long_ids"} <= found and job.options.join_short_ids is not False
    if joins or "partial_names" in found:
        usage, sample = _survey_again(job, names, sources)
    else:
        all_codes = np.array([code for _, own, _ in sources for code in own], np.int64)
        usage = join_records([index.read("usage") for index in indexes])
        usage["position"] += np.repeat(shifts, [len(own) for _, own, _ in sources]) * (usage["spans"] > 0)
        usage = join_usage(all_codes, usage, len(names))
        sample = join_samples([index.read("sample") for index in indexes])
    splitter = Splitter.fit(job.options, sample, fills_test=not destination.scores_last)
    is_used, is_trained = (usage["spans"] > 0).tolist(), (usage["rank"] <= splitter.cuts[0]).tolist()

    given = IdMaps.given(SideFiles.of(job))
    earlier = IdMaps.find(destination.earlier) if destination.earlier else None
    if inherited:
        earlier, given = inherited.ids, given or (inherited.ids if inherited.ids_given else None)
    policy = job.options.unknown_operations or ("drop" if given else "extend")
    # Never the workspace's ids: what a day keeps must not depend on which days ran before it.
    known_maps = given or (earlier if destination.keeps_stores else None)
    is_known = list(map(known_maps.knows, names)) if known_maps else is_trained
    unknown = [code for code in range(len(names)) if is_used[code] and not is_known[code]]
    counts: Counter[str] = Counter()
    for code in sorted(unknown, key=names.__getitem__):
        counts[operation_key(names[code])] += int(usage["spans"][code])
    source = "the id maps" if known_maps else "the training spans"
    if unknown and policy == "fail":
        raise _refusal(job, names, usage, unknown, f"not in {source}. All such: {describe_counts(counts)}")

    admitted = [used and (known or policy == "extend") for used, known in zip(is_used, is_known, strict=True)]
    order = sorted((not is_trained[code], name) for code, name in enumerate(names) if admitted[code])
    ids, warnings = _choose_ids(job, destination, given, earlier, [name for _, name in order])
    if given and policy != "extend" and not destination.keeps_stores:
        ids = given  # A model trained with these maps has tables of exactly their size.
    if counts and (known_maps or policy == "drop"):
        fate = "were set aside" if policy == "drop" else "were given ids"
        warnings.append(f"operations that {source} lack {fate} (spans): {describe_counts(counts)}.")
    warnings += name_warnings(sorted(compress(names, is_used)))
    listed = dict(counts.most_common(_LISTED_UNKNOWN))
    made_with = job.options.model_dump(include=set(RECORDED)) | {"ids_given": given is not None}
    made_with["tracevae_table"] = "exports" not in found
    header = Header(made_with, only_graphs=bool(inherited and inherited.only_graphs))
    return Numbering(
        names,
        admitted,
        ids,
        splitter.cuts,
        splitter.fills_test,
        sources,
        [lengths.get(index, 0) for index in range(len(job.inputs))],
        header,
        listed,
        warnings,
    )


def _join_pieces(indexes: Sequence[RecordFile]) -> tuple[list[int], dict[int, int]]:
    """What to add to each shard's positions, since a piece counts from 1, and the inputs' lengths."""
    shifts: list[int] = []
    lengths: dict[int, int] = {}
    for index in indexes:
        own = dict(index.read("lengths").reshape(-1, 2).tolist())
        shifts.append(sum(lengths.get(file, 1) - 1 for file in own))
        lengths |= {file: shifts[-1] + length for file, length in own.items()}
    return shifts, lengths


def _survey_again(job: Job[TraceOptions], names: list[Name], sources: Sources) -> tuple[Array, Array]:
    """Count the names on whole traces, where repairing them changes what the read stage saw.

    A span's service and operation may come from two Zipkin records, and such new names join `names`.
    """
    chunks, registry = Chunks(job, sources), NameCodes(names)
    usage, sample = np.zeros(0, USAGE), np.zeros(0, SAMPLED)
    for spans in map(chunks.gather, chunks.windows()):
        repair_traces(spans, names, registry.code_of, join_short_ids=job.options.join_short_ids)
        for split in np.unique(spans["split"]):
            used, sampled = survey_names(job.options, spans.compress(spans["split"] == split), len(names))
            codes = np.concatenate([np.arange(len(usage)), np.arange(len(used))])
            usage, sample = (
                join_usage(codes, join_records([usage, used]), len(names)),
                join_samples([sample, sampled]),
            )
    return usage, sample


def _choose_ids(
    job: Job[TraceOptions],
    destination: Destination,
    given: IdMaps | None,
    earlier: IdMaps | None,
    names: list[Name],
) -> tuple[IdMaps, list[str]]:
    if job.state is not None:
        return register_names(job.state, job.published, given, names)
    ids, agrees = add_names(earlier, given, names)
    if not agrees and destination.keeps_stores:
        cause = (
            "these id maps disagree with the input's, and other stores may use them. Choose another folder."
        )
        raise InputError(destination.earlier, cause)
    return ids, []


def _refusal(
    job: Job[TraceOptions], names: list[Name], usage: Array, unknown: list[int], why: str
) -> InputError:
    first = min(unknown, key=lambda code: usage["position"][code])
    index, line = divmod(int(usage["position"][first]), 1 << LINE_BITS)
    file = job.inputs[index]
    kind = "dataset" if job.sources else detect_format(file, job.options.encoding) or "csv"
    word = {"csv": "line", "parquet": "row", "dataset": "position"}.get(kind, "span")
    cause = f"the operation {shown(operation_key(names[first]))} is {why}."
    return InputError(file.path, f"{cause} Set unknown_operations to extend or drop.", f"{word} {line}")
