"""The YAML files of TraceVAE's `id_manager` folder.

Files in the plain shape that programs write are read and written by pattern, since going through a YAML
library for a few thousand operations takes as long as building a million spans' graphs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from tailrace.sdk import InputError, read_text
from tailrace.sdk.contract import shown
from tailrace.sdk.storage import Location, write_bytes

#: By operation id: `mean`, `p99` and `std`.
Ranges: TypeAlias = dict[int, dict[str, float]]

MAX_ID = 2**30

# No leading zeros: TraceVAE's YAML reader takes 010 for 8.
_ID = r"(0|[1-9][0-9]{0,8})"
_QUOTABLE = r"[ -&(-~]{0,500}"
_MAP_ENTRY = re.compile(
    rf"^(?:\? ''\n|'({_QUOTABLE})'|(\w[\w/. -]{{0,500}}(?<! ))): {_ID}\n", re.ASCII | re.M
)
_FIGURE = r"(-?[0-9]{1,20}\.[0-9]{1,30})"
_RANGE_ENTRY = re.compile(rf"^{_ID}:\n  mean: {_FIGURE}\n  p99: {_FIGURE}\n  std: {_FIGURE}\n", re.M)


def _plain_entries(path: Location, pattern: re.Pattern[str]) -> list[tuple[str, ...]]:
    """Nothing, unless the whole file is made of such entries."""
    text = read_text(path)
    return [] if pattern.sub("", text) else pattern.findall(text)


def _read_yaml(path: Location) -> dict[str, Any]:
    from tailrace.sdk.text import read_mapping

    return read_mapping(path)


def read_map(path: Location) -> dict[str, int]:
    entries = _plain_entries(path, _MAP_ENTRY)
    ids = {quoted or plain: int(id_) for quoted, plain, id_ in entries}
    if entries and len(ids) == len(entries):
        return ids
    return {name: _parse_id(path, name, value) for name, value in _read_yaml(path).items()}


def _parse_id(path: Location, key: str, value: Any) -> int:
    match = re.fullmatch(r"(0|[1-9][0-9]{0,9})(\.0+)?", value) if isinstance(value, str) else None
    if not match or int(match[1]) > MAX_ID:
        found = shown(value) if isinstance(value, str) else "this"
        raise InputError(
            path, f"{found} is not an id: expected a whole number from 0 to {MAX_ID}.", f"key {shown(key)}"
        )
    return int(match[1])


def write_map(path: Location, ids: Mapping[str, int]) -> None:
    quotable = re.compile(_QUOTABLE).fullmatch
    lines = (f"'{name}': {id_}\n" if quotable(name) else _any_entry(name, id_) for name, id_ in ids.items())
    write_bytes(path, ("".join(lines) or "{}\n").encode(), durable=False)


def _any_entry(name: str, id_: int) -> str:
    import yaml

    return yaml.dump({name: id_}, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def read_ranges(path: Location) -> Ranges:
    entries = _plain_entries(path, _RANGE_ENTRY)
    ranges = {
        int(id_): {"mean": float(mean), "p99": float(p99), "std": float(std)}
        for id_, mean, p99, std in entries
    }
    if entries and len(ranges) == len(entries):
        return ranges
    return {_parse_id(path, key, key): _parse_range(path, key, v) for key, v in _read_yaml(path).items()}


def _parse_range(path: Location, key: str, entry: Any) -> dict[str, float]:
    try:
        figures = {
            name: float(entry[name]) for name in ("mean", "p99", "std") if name != "p99" or name in entry
        }
        if all(map(math.isfinite, figures.values())):
            return figures
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(path, "expected finite numbers under mean, p99 and std.", f"key {shown(key)}")


def are_placeholders(ranges: Ranges) -> bool:
    return len(ranges) > 1 and len({(entry["mean"], entry["std"]) for entry in ranges.values()}) == 1


def write_ranges(path: Location, ranges: Ranges) -> None:
    lines = (
        f"{operation}:\n" + "".join(f"  {name}: {_yaml_float(value)}\n" for name, value in entry.items())
        for operation, entry in sorted(ranges.items())
    )
    write_bytes(path, ("".join(lines) or "{}\n").encode(), durable=False)


def _yaml_float(value: float) -> str:
    # YAML 1.1 takes 1e+20 for text.
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
