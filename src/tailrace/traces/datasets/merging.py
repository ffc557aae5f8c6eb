"""Join datasets into one training set, by running the pipeline's stages on all their spans.

So a trace that two datasets share is joined and counted once, and the whole range is split anew.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tailrace.sdk import InputError, Job, Summary
from tailrace.sdk.contract import InputFile, Json, Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.storage.locations import Location, file_info, list_folders
from tailrace.sdk.threads import map_ordered, prefetched
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.layout import ALL_SPANS, ID_MANAGER, STORES, TEST, UNSPLIT, Destination, store_path
from tailrace.traces.options import RECORDED, TraceOptions
from tailrace.traces.readers.templates import fold_names
from tailrace.traces.spans import TRACEVAE
from tailrace.traces.stages.building import build_graphs
from tailrace.traces.stages.finishing import finish
from tailrace.traces.stages.numbering import Inherited
from tailrace.traces.stages.planning import plan_build, plan_read, plan_store
from tailrace.traces.stages.sorting import SpanSorter
from tailrace.traces.stages.storing import write_stores
from tailrace.traces.store.spans_of import header_of, read_to_rebuild


def plan_stage(
    stage: str, destination: Destination, chosen: frozenset[str], job: Job[TraceOptions], results: Results
) -> list[Json]:
    """The first stage settles the options, and each shard hands them on."""
    if stage == "read":
        sources = _Sources(job, chosen)
        options, sizes = sources.options(), sources.sizes()
        splits = dict.fromkeys(range(len(sizes)), UNSPLIT) | (
            {len(sizes) - 1: TEST} if destination.scores_last else {}
        )
        shards = plan_read(_over_sources(job, options, sizes), results, splits)
    elif stage == "build":
        options, inherited = results["read"][0]["options"], _Sources(job, chosen).inherited()
        shards = plan_build(_over_sources(job, options), results, destination, inherited)
    else:
        options = results["read"][0]["options"]
        shards = plan_store(_over_sources(job, options), results, destination)
    return [shard | {"options": options} for shard in shards]


def run_shard(stage: str, job: Job[TraceOptions], shard: Json) -> Json:
    run = {"read": _read_datasets, "build": build_graphs, "store": write_stores}[stage]
    return run(_over_sources(job, shard["options"]), shard) | {"options": shard["options"]}


def finish_merge(
    destination: Destination, chosen: frozenset[str], job: Job[TraceOptions], results: Results
) -> Summary:
    summary = finish(_over_sources(job, results["read"][0]["options"]), results, destination)
    sources = _Sources(job, chosen)
    return replace(
        summary,
        warnings=[*sources.warnings(), *summary.warnings],
        doubts=[*sources.doubts(), *summary.doubts],
    )


def _over_sources(job: Job[TraceOptions], options: Json, sizes: list[int] | None = None) -> Job[TraceOptions]:
    """A job whose inputs are the datasets. It keeps their ids, and so has no registry."""
    inputs = [
        InputFile(name=source.partition, path=source.folder, size=size, stamp="", modified=0)
        for source, size in zip(job.sources, sizes or [0] * len(job.sources), strict=True)
    ]
    merged = TraceOptions.parse(job.options.model_dump() | options, "the merged datasets' options")
    return replace(job, options=merged, inputs=inputs, state=None)


def _stores_of(root: Location) -> list[Location]:
    stores = [file for store in STORES if (file := store_path(root, store)).is_file()]
    if not stores:
        raise InputError(root, "not a dataset: it has none of the five stores under processed/.")
    return stores


def _size_of(stores: list[Location]) -> int:
    """Of the spans as text, about, which is what the shards and the chunks are sized by."""
    return 2 * sum(file_info(store).size for store in stores)


def _read_datasets(job: Job[TraceOptions], shard: Json) -> Json:
    stores = {index: _stores_of(job.inputs[index].path) for index, _ in shard["files"]}
    sorter = SpanSorter(job, sum(map(_size_of, stores.values())))
    job.meter.start(len(stores), "datasets")
    for index, split in shard["files"]:
        made_with = header_of(stores[index][0]).made_with
        folds = (made_with["operation_names"], job.options.operation_names) == ("literal", "templates")
        for batch in prefetched(read_to_rebuild(stores[index]), job.threads):
            if made_with.get("tracevae_table"):
                batch.spans["flags"] |= TRACEVAE
            elif folds:
                batch = fold_names(batch)
            sorter.add(index, split, batch)
        job.meter.advance()
    return sorter.finish()


class _Sources:
    """What the datasets record. An option that is `chosen`, or is not the default, wins over theirs."""

    def __init__(self, job: Job[TraceOptions], chosen: frozenset[str]) -> None:
        self._job, self._roots = job, [source.folder for source in job.sources]
        self._chosen = chosen | job.options.model_dump(exclude_defaults=True).keys()
        self._stores = list(map_ordered(_stores_of, self._roots, job.threads))
        self._headers = list(map_ordered(lambda stores: header_of(stores[0]), self._stores, job.threads))

    def sizes(self) -> list[int]:
        return list(map(_size_of, self._stores))

    def _values(self, option: str) -> dict[object, str]:
        """Each value that a dataset was made with, and the last such dataset. The last one's is last."""
        values: dict[object, str] = {}
        for source, header in zip(self._job.sources, self._headers, strict=True):
            if option in header.made_with:
                values.pop(header.made_with[option], None)
                values[header.made_with[option]] = source.partition
        return values

    def options(self) -> Json:
        recorded = {name: list(self._values(name)) for name in RECORDED if name not in self._chosen}
        return {name: values[-1] for name, values in recorded.items() if values}

    def doubts(self) -> Iterator[Doubt]:
        for name in RECORDED:
            values = self._values(name)
            # The graphs are built anew with any option, but a name that was folded cannot be unfolded.
            is_lost = (
                name == "operation_names"
                and "templates" in values
                and self._job.options.operation_names == "literal"
            )
            if is_lost or (len(values) > 1 and name not in self._chosen):
                listed = ", ".join(f"{value} in {partition}" for value, partition in values.items())
                advice = (
                    "Make those datasets again." if is_lost else f"Make them again alike, or set {name} here."
                )
                yield Doubt(
                    "mixed-options",
                    f"the datasets were made with other options: {name} is {listed}. {advice}",
                )

    def inherited(self) -> Inherited:
        ids_given = all(header.made_with.get("ids_given") for header in self._headers)
        return Inherited(self._joined_ids[0], ids_given, any(header.only_graphs for header in self._headers))

    @cached_property
    def _joined_ids(self) -> tuple[IdMaps, list[Location]]:
        """Ids that agree with those of the datasets before are kept. Also returns the other datasets."""
        ids, disagreeing = IdMaps({}, {}), {}
        for root in self._roots:
            own = IdMaps.read(root / ID_MANAGER)
            if joined := ids.joined(own):
                ids = joined
            else:
                disagreeing[root] = own
        for own in disagreeing.values():
            ids = ids.extended(own.services, own.operations)
        return ids, list(disagreeing)

    def warnings(self) -> Iterator[str]:
        for root in self._joined_ids[1]:
            yield (
                f"{root}: its ids differ from those of the datasets before it, so its graphs were "
                "renumbered by name."
            )
        for root, header in zip(self._roots, self._headers, strict=True):
            if others := sorted(set(list_folders(root / "processed")) - set(STORES)):
                yield f"{root}: only the five usual stores are merged, not {', '.join(others)}."
            if header.only_graphs:
                yield f"{root} has no complete {ALL_SPANS}, so only the spans in its graphs are counted."
