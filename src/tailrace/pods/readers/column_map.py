"""Read a column map: the YAML file that describes someone's own export."""

# ruff: noqa: RUF012 - pydantic copies mutable defaults.

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from pydantic import field_validator

from tailrace.pods.manifests import rules
from tailrace.pods.readers.layouts import MAPPED, Kind, Layout
from tailrace.pods.readers.units import UNITS
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.options import Model, unknown_key
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.yaml_files import read_mapping

#: Version 2 added keys and units. A map of version 1 means what it always did.
VERSION = 2

_AMOUNTS = ("cpu", "memory", "disk", "gpus")
_SHARED_FIELDS = ("name", *_AMOUNTS, "node_ip")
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
    totals: list[str] = []
    header: list[str] = []
    keep: dict[str, list[str]] = {}
    skip: dict[str, list[str]] = {}
    units: dict[str, str] = {}
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    defaults: dict[str, str] = {}
    name_prefix: str = ""
    tidy_names: bool = False

    @field_validator("labels", "annotations")
    @classmethod
    def _has_valid_keys(cls, columns: dict[str, str]) -> dict[str, str]:
        return {rules.check_key(key): column for key, column in columns.items()}

    @field_validator("keep", "skip", mode="before")
    @classmethod
    def _as_lists(cls, patterns: Any) -> Any:
        """One pattern needs no brackets, and no pattern at all stands for an empty cell."""
        if not isinstance(patterns, dict):
            return patterns
        lists = {column: value if isinstance(value, list) else [value] for column, value in patterns.items()}
        return {column: [pattern or "" for pattern in value] for column, value in lists.items()}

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
    if version not in ("1", "2"):
        cause = f"this Tailrace reads column maps up to version {VERSION}, not {shown(version)}. Upgrade it."
        raise InputError(path, cause, "version")
    _check_keys(path, content, _FIELDS, None)
    if not content:
        raise InputError(path, "expected a `pods:` or a `nodes:` section.")
    layouts = [_layout(path, kind, content[kind]) for kind in _FIELDS if kind in content]
    if len(layouts) == 2 and len(layouts[0].header) == len(layouts[1].header) > 0:
        cause = "pods and nodes have as many columns and no header row, so their files cannot be told apart."
        raise InputError(path, f"{cause} Give one of the files a header row.", "nodes.header")
    return layouts


def _layout(path: Location, kind: Kind, content: Any) -> Layout:
    if not isinstance(content, dict):
        raise InputError(path, "expected `columns:` below it.", kind)
    name_suffixes: list[str] = []
    if isinstance(named := content.get("columns"), dict) and isinstance(parts := named.get("name"), list):
        if not parts or not all(isinstance(part, str) for part in parts):
            raise InputError(path, "expected a column, or a list of columns.", f"{kind}.columns.name")
        named["name"], *name_suffixes = parts
    section = _Section.parse(content, f"{path}, {kind}")
    columns, place = section.columns, f"{kind}.columns"
    _check_keys(path, columns, _FIELDS[kind], place)
    _check_keys(path, section.defaults, columns, f"{kind}.defaults")
    needed = ["name", "cpu", *(other for name, other in _NEEDS.items() if name in columns)]
    if missing := [name for name in needed if name not in columns]:
        raise InputError(path, f"say which column holds {' and '.join(missing)}.", place)
    if "deleted" in columns and "duration" in columns:
        raise InputError(path, "give deleted or duration, not both.", place)
    _check_keys(path, section.totals, [name for name in _AMOUNTS if name in columns], f"{kind}.totals")
    if section.totals and "workers" not in columns:
        raise InputError(path, "say which column holds workers, over which the totals are divided.", place)
    if "gpu_milli" in columns and ("gpus" in section.totals or section.units.get("gpus") == "percent"):
        raise InputError(path, "gpu_milli needs gpus to be a count for each pod. Leave it out.", place)
    layout = Layout(MAPPED, kind, required=[], name_suffixes=name_suffixes, **section.model_dump())
    if section.header:
        _check_keys(path, layout.column_names(), section.header, f"{kind}.header")
    return replace(layout, required=layout.column_names())


def _check_keys(path: Location, content: Iterable[str], known: Collection[str], place: str | None) -> None:
    for key in content:
        if key not in known:
            raise InputError(path, unknown_key(key, known), place)
