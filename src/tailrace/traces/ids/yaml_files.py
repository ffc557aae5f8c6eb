"""The YAML files of TraceVAE's `id_manager` folder."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import yaml

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.atomic import atomic_write, write_bytes
from tailrace.sdk.storage.locations import Location, checksum, open_read
from tailrace.sdk.text import MAX_SMALL_FILE
from tailrace.sdk.yaml_files import read_mapping

#: By operation id: `mean`, `p99` and `std`.
Ranges: TypeAlias = dict[int, dict[str, float]]

MAX_ID = 2**30

# Printable ASCII without a single quote. Such a name needs only quotes, which is far quicker than yaml.dump.
_is_quotable = re.compile(r"[ -&(-~]{0,500}").fullmatch
# Leading zeros are refused, because TraceVAE's YAML reader takes 010 for 8.
_match_id = re.compile(r"(0|[1-9][0-9]{0,9})(\.0+)?").fullmatch
# The plain forms that we and TraceVAE write. A pattern reads them twenty times as fast as a YAML parser.
_ID, _NUMBER = r"(0|[1-9][0-9]{0,8})", r"(-?[0-9]{1,20}\.[0-9]+)"
_PLAIN_ID = re.compile(rf"(?:'([ -&(-~]{{0,500}})'|(\w{{1,200}}/[\w./-]{{0,200}})): {_ID}\n", re.ASCII)
_PLAIN_RANGE = re.compile(rf"{_ID}:\n  mean: {_NUMBER}\n  p99: {_NUMBER}\n  std: {_NUMBER}\n")


def read_map(path: Location) -> dict[str, int]:
    entries = _plain_entries(path, _PLAIN_ID)
    ids = {quoted or bare: int(id_) for quoted, bare, id_ in entries}
    if entries and len(ids) == len(entries):
        return ids
    return dict(_parse_map(path, checksum(path)))


def _plain_entries(path: Location, entry: re.Pattern[str]) -> list[tuple[str, ...]]:
    """The groups of each entry. There are none if the file has anything else in it."""
    with open_read(path) as file:
        text = file.read(MAX_SMALL_FILE).decode("latin-1")
    # Only anchored matches, since a search through other text could take quadratic time.
    entries, end = [], 0
    while match := entry.match(text, end):
        entries.append(match.groups(""))
        end = match.end()
    return entries if end == len(text) < MAX_SMALL_FILE else []


@lru_cache(maxsize=4)
def _parse_map(path: Location, sha256: str) -> dict[str, int]:
    """Several steps of a run need the same maps, and hashing a file is far quicker than parsing it."""
    return {name: _parse_id(path, name, value) for name, value in read_mapping(path).items()}


def _parse_id(path: Location, key: str, value: Any) -> int:
    match = _match_id(value) if isinstance(value, str) else None
    if not match or int(match[1]) > MAX_ID:
        found = shown(value) if isinstance(value, str) else "this"
        raise InputError(
            path, f"{found} is not an id: expected a whole number from 0 to {MAX_ID}.", f"key {shown(key)}"
        )
    return int(match[1])


def write_map(path: Location, ids: Mapping[str, int]) -> None:
    write_bytes(path, format_map(ids), durable=False)


def format_map(ids: Mapping[str, int]) -> bytes:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    lines = (
        f"'{name}': {id_}\n" if _is_quotable(name) else yaml.dump({name: id_}, Dumper=dumper)
        for name, id_ in ids.items()
    )
    return ("".join(lines) or "{}\n").encode()


def read_ranges(path: Location) -> Ranges:
    plain = _plain_entries(path, _PLAIN_RANGE)
    ranges = {int(id_): {"mean": float(m), "p99": float(p), "std": float(s)} for id_, m, p, s in plain}
    if plain and len(ranges) == len(plain):
        return ranges
    entries = read_mapping(path).items()
    return {_parse_id(path, key, key): _parse_range(path, key, entry) for key, entry in entries}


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
        for operation, entry in ((operation, ranges[operation]) for operation in sorted(ranges))
    )
    with atomic_write(path, durable=False) as file:
        file.writelines(map(str.encode, lines if ranges else ["{}\n"]))


def _yaml_float(value: float) -> str:
    # YAML 1.1 takes 1e+20 for text.
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
