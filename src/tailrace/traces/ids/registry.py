"""The ids that a feed keeps in `ids.json`. They only grow, and the published days can restore them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tailrace.sdk import InputError
from tailrace.sdk.storage.atomic import update_file
from tailrace.sdk.storage.locations import Location, list_files, list_folders
from tailrace.sdk.threads import map_ordered
from tailrace.traces.ids.maps import IdMaps, add_names, operation_key
from tailrace.traces.ids.yaml_files import format_map
from tailrace.traces.layout import ID_MANAGER, OPERATION_IDS, SERVICE_IDS, STORES, store_path
from tailrace.traces.spans import Name

REGISTRY = "ids.json"
VERSION = 1
#: The warning of a dataset whose ids are its own. Manifests keep it, and are searched for it.
OWN_IDS = "the given id maps disagree with the workspace's ids, so only this dataset uses them."

_MANIFEST = "manifest.json"
_READERS = 8


@dataclass
class _Version:
    """A published version of a day: current, held or earlier."""

    folder: Location
    partition: str
    sizes: dict[str, int] = field(default_factory=dict)

    def is_within(self, texts: list[bytes]) -> bool:
        """A day's maps are the registry's of that time, so their text is the start of today's."""
        try:
            own = [(self.folder / ID_MANAGER / name).read_bytes() for name in (SERVICE_IDS, OPERATION_IDS)]
        except FileNotFoundError:
            return False
        return all(text.startswith(start) for text, start in zip(texts, own, strict=True))

    @cached_property
    def has_own_ids(self) -> bool:
        try:
            return OWN_IDS in json.loads((self.folder / _MANIFEST).read_bytes())["warnings"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False


def register_names(
    state: Location, published: Location | None, given: IdMaps | None, names: list[Name]
) -> tuple[IdMaps, list[str]]:
    """The ids for `names`, and warnings. Days that run at once never get one id for two names."""
    path = state / REGISTRY
    versions = _list_versions(published) if published else []
    outcome: tuple[IdMaps, list[str]] = IdMaps(), []

    def change(content: bytes | None) -> bytes:
        nonlocal outcome
        kept, warnings = _restored(path, content, versions)
        ids, agrees = add_names(kept, given, names)
        outcome = ids, warnings + [OWN_IDS] * (not agrees)
        return _as_json(ids if agrees or kept is None else kept)

    update_file(path, change)
    return outcome


def forget(state: Location, remaining: Sequence[Location]) -> list[Location]:
    """Blank the names that no remaining dataset uses, for good. Returns the datasets that still list one."""
    path = state / REGISTRY
    if not path.is_file():
        return []
    used = {name for dataset in remaining for name in _names_used(dataset)}
    kept = {"", *(service for service, _ in used)}, {"", *map(operation_key, used)}

    def change(content: bytes | None) -> bytes:
        if (ids := _parse(path, content)) is None:
            raise InputError(
                path, "the workspace's ids are damaged. Remove this file, and the next run rebuilds it."
            )
        pairs = zip((ids.services, ids.operations), kept, strict=True)
        return _as_json(
            ids.blanked(*(set(own.values()) - {own.get(name) for name in names} for own, names in pairs))
        )

    update_file(path, change)
    return [dataset for dataset in remaining if lists_forgotten_names(state, dataset)]


def lists_forgotten_names(state: Location, dataset: Location) -> bool:
    """A dataset's id maps list all that its feed knew then, so such a name stays until it is remade."""
    path, own = state / REGISTRY, IdMaps.find(dataset / ID_MANAGER)
    ids = _parse(path, path.read_bytes()) if path.is_file() else None
    return bool(ids and own and own.with_blanks_of(ids) != own)


def _names_used(dataset: Location) -> Iterator[Name]:
    from tailrace.traces.store.spans_of import header_of, read_spans

    for file in (store_path(dataset, store) for store in STORES):
        for batch in read_spans(file, only_graphs=header_of(file).only_graphs) if file.is_file() else ():
            yield from batch.names


def _as_json(ids: IdMaps) -> bytes:
    return json.dumps({"version": VERSION, **vars(ids)}, indent=1).encode()


def _parse(path: Location, content: bytes | None) -> IdMaps | None:
    """None if the file is missing or damaged."""
    try:
        stored = json.loads(content or b"")
        if stored["version"] > VERSION:
            raise InputError(path, "a newer Tailrace wrote these ids. Upgrade Tailrace.")
        maps = dict(stored["services"]), dict(stored["operations"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return IdMaps(*maps) if all(type(id_) is int for ids in maps for id_ in ids.values()) else None


def _list_versions(published: Location) -> list[_Version]:
    """The whole versions, newest first."""
    versions: dict[str, _Version] = {}
    for file in list_files(published / ".versions"):
        partition, name, *rest = [*file.name.split("/"), ""]
        if "/".join(rest[:-1]) == _MANIFEST or rest[:1] == [ID_MANAGER]:
            version = _Version(published / ".versions" / partition / name, partition)
            versions.setdefault(name, version).sizes[rest[-2]] = file.size
    # Where a workspace was copied by following its links, a day is a folder and may be the only copy.
    copies = [
        _Version(folder, folder.name)
        for folder in (published / name for name in list_folders(published) if not name.startswith("."))
        if not folder.is_symlink() and (folder / _MANIFEST).is_file()
    ]
    return [
        versions[name] for name in sorted(versions, reverse=True) if _MANIFEST in versions[name].sizes
    ] + copies


def _restored(
    path: Location, content: bytes | None, versions: list[_Version]
) -> tuple[IdMaps | None, list[str]]:
    """The file's ids with any that only the published days still have, and warnings."""
    ids = found = _parse(path, content)
    disagreeing, has_agreed = [], False
    for version, is_within in _compared(versions, found):
        if is_within or version.has_own_ids:
            has_agreed |= is_within
            continue
        try:
            own = IdMaps.read(version.folder / ID_MANAGER)
        except (InputError, FileNotFoundError):
            if ids is not None:
                continue  # A newer day's maps, or the registry, have all that this day had.
            cause = f"the ids are lost, and the newest published ones, in {version.folder}, cannot be read."
            raise InputError(path, f"{cause} Restore either from a backup, or remove that folder.") from None
        joined = own if ids is None else ids.joined(own)
        if joined is None and not has_agreed:
            cause = f"these ids disagree with those of the newest published day, {version.partition}."
            raise InputError(path, f"{cause} Remove this file, and the next run rebuilds it from the days.")
        if joined is None:
            disagreeing.append(version)
        ids, has_agreed = joined or ids, True
    if content is not None and ids is None:
        cause = "the workspace's ids are damaged, and no published day has them."
        raise InputError(path, f"{cause} Restore the file from a backup, or remove it to start afresh.")
    warnings = []
    if ids != found:
        fault = "lacked some ids" if found else "was missing" if content is None else "was damaged"
        warnings.append(f"{path} {fault}, and was rebuilt from the published days. No id has changed.")
    newest = {version.partition: version for version in reversed(versions)}
    if days := sorted(version.partition for version in disagreeing if newest[version.partition] is version):
        listed = ", ".join(days[:10])
        warnings.append(f"some days use other ids than {REGISTRY}. Run them again with --force: {listed}")
    return ids, warnings


def _compared(versions: list[_Version], ids: IdMaps | None) -> Iterator[tuple[_Version, bool]]:
    """The versions to look at, each with whether its maps are known to be part of `ids`."""
    if ids is None:
        return ((version, False) for version in versions)
    # Most days add no name. Their maps are the same, so one of each size is enough.
    by_size = {(v.sizes.get(SERVICE_IDS), v.sizes.get(OPERATION_IDS, id(v))): v for v in reversed(versions)}
    chosen = {id(version) for version in by_size.values()}
    texts = [format_map(ids.services), format_map(ids.operations)]
    distinct = (version for version in versions if id(version) in chosen)
    return map_ordered(lambda version: (version, version.is_within(texts)), distinct, _READERS)
