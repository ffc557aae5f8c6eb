"""Read a column map: the YAML file that describes someone's own export."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import field_validator

from tailrace.pods.manifests import rules
from tailrace.pods.readers.layouts import MAPPED, Kind, Layout
from tailrace.pods.readers.units import UNITS
from tailrace.sdk import InputError
from tailrace.sdk.contract import Model, shown, unknown_key
from tailrace.sdk.storage import Location
from tailrace.sdk.text import read_mapping

VERSION = 1

_SHARED_FIELDS = ("name", "cpu", "memory", "disk", "gpus", "node_ip")
_FIELDS: dict[Kind, tuple[str, ...]] = {
    "pods": (
        *_SHARED_FIELDS,
        *("cpu_limit", "memory_limit", "disk_limit", "gpu_milli", "gpu_models", "gpu_index", "workers"),
        *("qos", "phase", "created", "scheduled", "deleted", "duration"),
    ),
    "nodes": (*_SHARED_FIELDS, "gpu_model"),
}
_NEEDS = {"memory_limit": "memory", "disk_limit": "disk", "gpu_milli": "gpus", "duration": "created"}


class _Section(Model):
    columns: dict[str, str]
    units: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    labels: dict[str, str] = {}  # noqa: RUF012
    annotations: dict[str, str] = {}  # noqa: RUF012
    defaults: dict[str, str] = {}  # noqa: RUF012
    name_prefix: str = ""
    tidy_names: bool = False

    @field_validator("labels", "annotations")
    @classmethod
    def _has_valid_keys(cls, columns: dict[str, str]) -> dict[str, str]:
        return {rules.check_key(key): column for key, column in columns.items()}

    @field_validator("units")
    @classmethod
    def _has_known_units(cls, units: dict[str, str]) -> dict[str, str]:
        for quantity, unit in units.items():
            if quantity not in UNITS:
                raise ValueError(unknown_key(quantity, UNITS))
            if unit not in UNITS[quantity]:
                raise ValueError(f"{shown(unit)} is no unit of {quantity}. Use {', '.join(UNITS[quantity])}")
        return units


def read_column_map(path: Location) -> list[Layout]:
    content = read_mapping(path)
    version = content.pop("version", str(VERSION))
    if version != str(VERSION):
        cause = f"this Tailrace reads column maps of version {VERSION}, not {shown(version)}. Upgrade it."
        raise InputError(path, cause, "version")
    _check_keys(path, content, _FIELDS, None)
    if not content:
        raise InputError(path, "expected a `pods:` or a `nodes:` section.")
    return [_layout(path, kind, content[kind]) for kind in _FIELDS if kind in content]


def _layout(path: Location, kind: Kind, content: Any) -> Layout:
    if not isinstance(content, dict):
        raise InputError(path, "expected `columns:` below it.", kind)
    section = _Section.parse(content, f"{path}, {kind}")
    columns, place = section.columns, f"{kind}.columns"
    _check_keys(path, columns, _FIELDS[kind], place)
    _check_keys(path, section.defaults, columns, f"{kind}.defaults")
    needed = ["name", "cpu", *(other for name, other in _NEEDS.items() if name in columns)]
    if missing := [name for name in needed if name not in columns]:
        raise InputError(path, f"say which column holds {' and '.join(missing)}.", place)
    if "deleted" in columns and "duration" in columns:
        raise InputError(path, "give deleted or duration, not both.", place)
    required = [*columns.values(), *section.labels.values(), *section.annotations.values()]
    return Layout(MAPPED, kind, required=required, **section.model_dump())


def _check_keys(
    path: Location, content: Mapping[str, Any], known: Collection[str], place: str | None
) -> None:
    for key in content:
        if key not in known:
            raise InputError(path, unknown_key(key, known), place)
