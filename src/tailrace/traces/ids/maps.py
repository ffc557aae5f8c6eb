"""The ids of services and operations, which only ever grow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from tailrace.sdk.storage.locations import Location
from tailrace.traces.ids.yaml_files import read_map, write_map
from tailrace.traces.layout import OPERATION_IDS, SERVICE_IDS, SideFiles
from tailrace.traces.spans import Name


def operation_key(name: Name) -> str:
    return "/".join(name)


@dataclass(frozen=True)
class IdMaps:
    services: dict[str, int] = field(default_factory=lambda: {"": 0})
    operations: dict[str, int] = field(default_factory=lambda: {"": 0})

    @classmethod
    def read(cls, folder: Location) -> IdMaps:
        return cls(read_map(folder / SERVICE_IDS), read_map(folder / OPERATION_IDS))

    @classmethod
    def given(cls, side: SideFiles) -> IdMaps | None:
        files = side.id_manager
        return cls(read_map(files[SERVICE_IDS]), read_map(files[OPERATION_IDS])) if files else None

    @classmethod
    def find(cls, folder: Location) -> IdMaps | None:
        return cls.read(folder) if all((folder / n).exists() for n in (SERVICE_IDS, OPERATION_IDS)) else None

    def write(self, folder: Location) -> None:
        write_map(folder / SERVICE_IDS, self.services)
        write_map(folder / OPERATION_IDS, self.operations)

    def knows(self, name: Name) -> bool:
        return name[0] in self.services and operation_key(name) in self.operations

    def extended(self, services: Iterable[str], operations: Iterable[str]) -> IdMaps:
        """With new names numbered on from the largest id, in the order given."""
        return IdMaps(_extended(self.services, services), _extended(self.operations, operations))

    def blanked(self, services: Collection[int], operations: Collection[int]) -> IdMaps:
        """With the names of these ids forgotten. The ids stay taken."""
        return IdMaps(_blanked(self.services, services), _blanked(self.operations, operations))

    def with_blanks_of(self, other: IdMaps) -> IdMaps:
        blanks = (
            {id_ for name, id_ in ids.items() if name[:1] == "#" and name == f"#{id_}"}
            for ids in vars(other).values()
        )
        return self.blanked(*blanks)

    def joined(self, other: IdMaps) -> IdMaps | None:
        """Both sets of maps as one, unless they give a name two ids or an id to different names."""
        mine, others = self.with_blanks_of(other), other.with_blanks_of(self)
        pairs = (mine.services, others.services), (mine.operations, others.operations)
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


def _blanked(ids: dict[str, int], forgotten: Collection[int]) -> dict[str, int]:
    return {f"#{id_}" if id_ in forgotten else name: id_ for name, id_ in ids.items()} if forgotten else ids


def _extended(ids: Mapping[str, int], names: Iterable[str]) -> dict[str, int]:
    new = dict.fromkeys(name for name in names if name not in ids)
    return {**ids, **{name: id_ for id_, name in enumerate(new, max(ids.values(), default=0) + 1)}}


def _disagree(ours: Mapping[str, int], theirs: Mapping[str, int]) -> bool:
    taken = set(ours.values())
    return any(ours[name] != id_ if name in ours else id_ in taken for name, id_ in theirs.items())


def names_by_id(ids: dict[str, int]) -> dict[int, str]:
    """Where several names share an id, the first of them."""
    return {id_: name for name, id_ in reversed(ids.items())}


def add_names(earlier: IdMaps | None, given: IdMaps | None, names: list[Name]) -> tuple[IdMaps, bool]:
    """Ids that cover `names` and keep the given ones, and whether they keep the earlier ones too."""
    joined = earlier.joined(given) if earlier and given else earlier or given or IdMaps()
    start = joined or given or IdMaps()
    return start.extended((service for service, _ in names), map(operation_key, names)), joined is not None
