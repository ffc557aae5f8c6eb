"""Read a cluster's nodes from the output of `sinfo` or `scontrol show nodes`."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from tailrace.pods.gpu_types import format_counts, split_slices
from tailrace.pods.readers.known_layouts import SLURM_NODES
from tailrace.pods.readers.node_shapes import MAX_NODES
from tailrace.pods.readers.records import Record, RecordTable, numbered_lines
from tailrace.pods.readers.slurm import values
from tailrace.sdk import InputError, read_text
from tailrace.sdk.errors import shown
from tailrace.sdk.notices import warn_about
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.tables.rows import Source

SINFO_COMMAND = "sinfo --all --Node --format='%N|%c|%m|%G'"

_SCONTROL_NODE = re.compile(r"^[ \t]*NodeName=", re.MULTILINE)
_SINFO_HEADER = re.compile(r"^(?!.*JOBID).*\b(?:NODELIST|HOSTNAMES)\b.*$", re.MULTILINE)
_MAX_FILE_BYTES = 256 << 20
#: The keys of scontrol and the columns of sinfo that hold each value, in capitals, the best first.
_NAME = ("NODENAME", "NODELIST", "HOSTNAMES")
_CPUS = ("CPUEFCTV", "CPUTOT", "CPUS")
_MEMORY = ("REALMEMORY", "MEMORY")

#: A line number, and the values that are given there by their keys.
_Entry = tuple[int, dict[str, str]]


def is_node_listing(head: str) -> bool:
    return bool(_SCONTROL_NODE.search(head) or _SINFO_HEADER.search(head))


def open_nodes(path: Location, encoding: str | None) -> RecordTable:
    text = read_text(path, _MAX_FILE_BYTES, encoding=encoding)
    found = _scontrol_entries(text) if _SCONTROL_NODE.search(text) else _sinfo_entries(path, encoding)
    entries = list(islice(found, MAX_NODES + 1))
    if len(entries) > MAX_NODES:
        raise _too_many(path, entries[-1][0])
    keys = {key for _, entry in entries for key in entry}
    if entries and keys.isdisjoint(_CPUS):
        raise InputError(path, f"it does not give the nodes' CPUs. Save the output of: {SINFO_COMMAND}")
    if entries and keys.isdisjoint(["GRES", "CFGTRES"]):
        warn_about(path, f"it has no column GRES, so no node has GPUs. Save the output of: {SINFO_COMMAND}")
    unused = {"memory": keys.isdisjoint(_MEMORY), "cluster": "CLUSTER" not in keys}
    columns = [f"no {name}" if unused.get(name) else name for name in SLURM_NODES.column_names()]
    return RecordTable(Source(path, "line"), columns, lambda: _nodes(path, entries))


def _scontrol_entries(text: str) -> Iterator[_Entry]:
    """Each node is a run of `Key=value` words, on one line or on several."""
    before, *blocks = _SCONTROL_NODE.split(text, MAX_NODES + 2)
    line = 1 + before.count("\n")
    for block in blocks:
        # Reversed, so that words in the free text of Reason or Comment cannot replace a real value.
        pairs = re.findall(r"(?<!\S)(\w+)=(\S*)", f"NodeName={block}")[::-1]
        yield line, {key.upper(): value for key, value in pairs}
        line += block.count("\n")


def _sinfo_entries(path: Location, encoding: str | None) -> Iterator[_Entry]:
    start, titles = next(row for row in numbered_lines(path, encoding) if _SINFO_HEADER.match(row[1]))
    separator = next((mark for mark in "|\t;," if mark in titles), None)

    def split(line: str) -> list[str]:
        cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
        return [cell.strip() for cell in cells]

    header = split(titles)
    cluster: dict[str, str] = {}
    for number, line in numbered_lines(path, encoding):
        if heading := re.match(r'\W*CLUSTER: *([^\s,;|"]+)', line):
            cluster = {"CLUSTER": heading[1]}
        if heading or number < start or not any(cells := split(line)) or cells == header:
            continue
        if len(cells) < len(header) or (len(cells) > len(header) and header[-1] != "REASON"):
            cause = f"the row has {len(cells)} cells and the header {len(header)}."
            raise InputError(path, f"{cause} Save the output of: {SINFO_COMMAND}", f"line {number}")
        yield number, cluster | {key: cell for key, cell in zip(header, cells, strict=False) if cell != "N/A"}


def _nodes(path: Location, entries: list[_Entry]) -> Iterator[Record]:
    count, unavailable = 0, set[str]()
    for line, entry in entries:
        value = _value_reader(path, line, entry)
        gpus = value(["GRES"], _node_gpus) or value(["CFGTRES"], _configured_gpus) or {}
        sizes = [value(_CPUS, _exact) or "", value(_MEMORY, _exact) or ""]
        cells = [*sizes, *_gpu_cells(gpus), entry.get("CLUSTER", "")]
        names = value(_NAME, lambda text: list(values.expand_hosts(text))) or []
        if not names:
            raise InputError(path, "the row names no node.", f"line {line}")
        count += len(names)
        if count > MAX_NODES:
            raise _too_many(path, line)
        if re.search("down|drain|drng|fail|futr|future|maint", entry.get("STATE", "").lower()):
            unavailable.update(names)
        yield from ((line, [name, *cells]) for name in names)
    if unavailable:
        warn_about(
            path, f"nodes that were down or drained, and are written all the same: {len(unavailable):,}."
        )


def _too_many(path: Location, line: int) -> InputError:
    return InputError(path, f"it lists over {MAX_NODES:,} nodes.", f"line {line}")


def _gpu_cells(gpus: dict[str, int]) -> list[str]:
    """The number of whole GPUs, the types, and each type's count if those two do not say it."""
    whole, slices = split_slices(gpus)
    counts = format_counts(dict(sorted(gpus.items()))) if slices or len(whole) > 1 else ""
    return [str(sum(whole.values())), "|".join(sorted(filter(None, gpus))), counts]


def _value_reader(path: Location, line: int, entry: dict[str, str]) -> Callable[..., Any]:
    def value(keys: Sequence[str], parse: Callable[[str], Any]) -> Any:
        key = next((key for key in keys if entry.get(key)), None)
        try:
            return key and parse(entry[key])
        except ValueError as error:
            raise InputError(path, f"{shown(entry[str(key)])} {error}.", f"line {line}, {key}") from None

    return value


def _exact(text: str) -> str:
    if text.endswith("+"):
        raise ValueError(f"is only the least of several nodes' values. Save the output of: {SINFO_COMMAND}")
    if not re.fullmatch("[0-9]+", text):
        raise ValueError("is not a whole number")
    return text


def _node_gpus(gres: str) -> dict[str, int]:
    # A column of fixed width cuts a long type off before its count, which would read as one GPU.
    if re.search(r"(?:^|,)gpu:(?!\d+(?:\(|,|$))[^:,]*$", gres) or gres.count("(") != gres.count(")"):
        raise ValueError(f"looks cut short. Save the output of: {SINFO_COMMAND}")
    return values.parse_gres(gres)


def _configured_gpus(tres: str) -> dict[str, int]:
    resources = values.parse_tres(tres)
    typed = values.parse_gres(",".join(entry for entry in tres.split(",") if "gres/gpu:" in entry))
    untyped = resources.gpus - sum(split_slices(typed)[0].values())
    return typed | ({"": int(untyped)} if untyped > 0 else {})
