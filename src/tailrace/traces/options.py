"""The options of the traces pipeline."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import field_validator, model_validator

from tailrace.sdk import TextOptions, option
from tailrace.traces.readers.tables.column_maps import check_entries

MAX_NODES = 100_000
#: The options that a dataset records, and that a merge takes over from it.
RECORDED = (
    *("operation_names", "unknown_operations", "join_short_ids", "min_nodes", "max_nodes", "orphans"),
    *("mixed_labels", "failed_traces", "split_by", "val_share", "test_share", "seed"),
)


class TraceOptions(TextOptions):
    """With the defaults, valid input gives the graphs that TraceVAE's own preprocessor gives."""

    id_manager: str | None = option(
        None,
        "A folder of id maps to use. Default: id_manager/ among the inputs, or maps made from the spans.",
        is_path=True,
    )
    unknown_operations: Literal["drop", "extend", "fail"] | None = option(
        None,
        "What to do with an operation that is not in the given maps, or else the training spans: set it "
        "aside, give it a new id, or stop. Default: drop if maps are given, otherwise extend.",
    )
    labels: str | None = option(
        None,
        "A table of trace ids with labels: drop, latency or normal. Default: labels.csv among the inputs.",
        is_path=True,
    )
    column_map: dict[str, str] | None = option(
        None,
        "The columns and units of a span table, such as trace_id=tid,duration=took,duration_unit=us.",
    )
    operation_names: Literal["templates", "literal"] = option(
        "templates", "Whether numbers, UUIDs and hashes in an operation's name become {id}, or stay."
    )
    join_short_ids: bool | None = option(
        None,
        "Join a trace id that was cut to 64 bits to the full id. Default: yes, except in TraceVAE's table.",
    )
    split_by: Literal["time", "hash"] = option(
        "time", "How an unsplit export is divided: by each trace's start, or by a seeded hash of its id."
    )
    val_share: float = option(0.1, "The share of an unsplit export's normal traces for val.", ge=0, le=1)
    test_share: float = option(0.1, "The share of an unsplit export's normal traces for test.", ge=0, le=1)
    seed: int = option(0, "The seed of the split by hash.", ge=0, lt=2**63)
    min_nodes: int = option(2, "Graphs with fewer nodes, after merging, are set aside.", ge=1)
    max_nodes: int = option(32, "Graphs with more nodes, after merging, are set aside.", ge=1, le=MAX_NODES)
    orphans: Literal["keep", "reattach", "drop"] = option(
        "keep",
        "Whether a span whose parent is missing or set aside starts its own graph, moves to its nearest "
        "kept ancestor (or the trace's root), or is set aside with all below it.",
    )
    mixed_labels: Literal["split", "whole", "drop"] = option(
        "split",
        "Whether a trace whose rows differ in label is split between the test stores, goes to its "
        "strongest label (drop, then latency), or is set aside.",
    )
    failed_traces: Literal["drop", "keep"] = option(
        "drop", "Whether an unlabelled trace with a failed span is set aside, or kept as normal data."
    )
    write_set_aside: bool = option(False, "Write the spans set aside, with reasons, to set_aside.parquet.")

    @field_validator("column_map")
    @classmethod
    def _has_known_keys(cls, column_map: dict[str, str] | None) -> dict[str, str] | None:
        check_entries(column_map or {})
        return column_map

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_nodes > self.max_nodes:
            raise ValueError(f"min_nodes ({self.min_nodes}) is above max_nodes ({self.max_nodes})")
        if round(self.val_share + self.test_share, 9) > 1:
            raise ValueError("val_share and test_share add up to more than 1")
        return self
