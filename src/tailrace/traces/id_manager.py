"""TraceVAE's `id_manager` folder: the ids of services and operations, and the latency ranges."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from tailrace.core.atomic import update_file, write_bytes
from tailrace.core.errors import InputError, shown
from tailrace.core.storage import Location
from tailrace.core.yaml_files import read_mapping
from tailrace.traces.layout import OPERATION_IDS, SERVICE_IDS, SideFiles
from tailrace.traces.spans import Name

#: By operation id: `mean`, `p99` and `std`.
Ranges: TypeAlias = dict[int, dict[str, float]]

MAX_ID = 2**30
REGISTRY_VERSION = 1


def operation_key(name: Name) -> str:
    return "/".join(name)


@dataclass(frozen=True)
class IdMaps:
    services: dict[str, int] = field(default_factory=lambda: {"": 0})
    operations: dict[str, int] = field(default_factory=lambda: {"": 0})

    @classmethod
    def read(cls, folder: Location) -> IdMaps:
        return cls(_read_map(folder / SERVICE_IDS), _read_map(folder / OPERATION_IDS))

    @classmethod
    def given(cls, side: SideFiles) -> IdMaps | None:
        files = side.id_manager
        return cls(_read_map(files[SERVICE_IDS]), _read_map(files[OPERATION_IDS])) if files else None

    @classmethod
    def find(cls, folder: Location) -> IdMaps | None:
        return cls.read(folder) if all((folder / n).exists() for n in (SERVICE_IDS, OPERATION_IDS)) else None

    def write(self, folder: Location) -> None:
        _write_map(folder / SERVICE_IDS, self.services)
        _write_map(folder / OPERATION_IDS, self.operations)

    def knows(self, name: Name) -> bool:
        return name[0] in self.services and operation_key(name) in self.operations

    def extended(self, services: Iterable[str], operations: Iterable[str]) -> IdMaps:
        """With new names numbered on from the largest id, in the order given."""
        return IdMaps(_extended(self.services, services), _extended(self.operations, operations))

    def joined(self, other: IdMaps) -> IdMaps | None:
        """Both sets of maps as one, unless they give a name two ids or an id to different names."""
        pairs = (self.services, other.services), (self.operations, other.operations)
        if any(_disagree(ours, theirs) for ours, theirs in pairs):
            return None
        return IdMaps(*(ours | theirs for ours, theirs in pairs))


class Names:
    """What ids stand for. An id that the maps lack is shown as its number."""

    def __init__(self, ids: IdMaps) -> None:
        self._services, self._operations = names_by_id(ids.services), names_by_id(ids.operations)

    def of(self, service_id: int, operation_id: int) -> Name:
        service = self._services.get(service_id, f"#{service_id}")
        return service, self._operations.get(operation_id, f"#{operation_id}").removeprefix(f"{service}/")


def _extended(ids: Mapping[str, int], names: Iterable[str]) -> dict[str, int]:
    new = dict.fromkeys(name for name in names if name not in ids)
    return {**ids, **{name: id_ for id_, name in enumerate(new, max(ids.values(), default=0) + 1)}}


def _disagree(ours: Mapping[str, int], theirs: Mapping[str, int]) -> bool:
    taken = set(ours.values())
    return any(ours[name] != id_ if name in ours else id_ in taken for name, id_ in theirs.items())


def names_by_id(ids: Mapping[str, int]) -> dict[int, str]:
    """Where several names share an id, the first of them."""
    return {id_: name for name, id_ in reversed(list(ids.items()))}


def add_names(earlier: IdMaps | None, given: IdMaps | None, names: list[Name]) -> tuple[IdMaps, bool]:
    """Ids that cover `names` and keep the given ones, and whether they keep the earlier ones too."""
    joined = earlier.joined(given) if earlier and given else earlier or given or IdMaps()
    start = joined or given or IdMaps()
    return start.extended((service for service, _ in names), map(operation_key, names)), joined is not None


def register_names(registry: Location, given: IdMaps | None, names: list[Name]) -> tuple[IdMaps, bool]:
    """`add_names` on the ids that a workspace keeps, which only grow, also when days run at once."""
    outcome = IdMaps(), True

    def change(content: bytes | None) -> bytes:
        nonlocal outcome
        ids, agrees = outcome = add_names(_parse_registry(registry, content), given, names)
        if content is not None and not agrees:
            return content
        return json.dumps({"version": REGISTRY_VERSION, **vars(ids)}, indent=1).encode()

    update_file(registry, change)
    return outcome


def _parse_registry(path: Location, content: bytes | None) -> IdMaps | None:
    if content is None:
        return None
    try:
        stored = json.loads(content)
        if stored["version"] > REGISTRY_VERSION:
            raise InputError(path, "a newer Tailrace wrote these ids. Upgrade Tailrace.")
        return IdMaps(dict(stored["services"]), dict(stored["operations"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(path, "the workspace's ids are damaged. Restore the file from a backup.") from None


def _read_map(path: Location) -> dict[str, int]:
    return {name: _parse_id(path, name, value) for name, value in read_mapping(path).items()}


def _parse_id(path: Location, key: str, value: Any) -> int:
    # No leading zeros: TraceVAE's YAML reader takes 010 for 8.
    match = re.fullmatch(r"(0|[1-9][0-9]{0,9})(\.0+)?", str(value))
    if not match or int(match[1]) > MAX_ID:
        cause = f"{shown(value)} is not an id: expected a whole number from 0 to {MAX_ID}."
        raise InputError(path, cause, f"key {shown(key)}")
    return int(match[1])


def read_ranges(path: Location) -> Ranges:
    return {_parse_id(path, key, key): _parse_range(path, key, v) for key, v in read_mapping(path).items()}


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
        f"{operation}:\n"
        + "".join(f"  {name}: {_yaml_float(value)}\n" for name, value in sorted(entry.items()))
        for operation, entry in sorted(ranges.items())
    )
    write_bytes(path, ("".join(lines) or "{}\n").encode(), durable=False)


def _yaml_float(value: float) -> str:
    # YAML 1.1 takes 1e+20 for text.
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")


def _write_map(path: Location, mapping: Mapping[Any, Any]) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    write_bytes(path, yaml.dump(mapping, Dumper=dumper, sort_keys=False).encode(), durable=False)
