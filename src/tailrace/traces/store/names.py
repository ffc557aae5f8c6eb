"""The names of a store's services and operations."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from tailrace.sdk.storage.locations import Location
from tailrace.traces.ids.maps import IdMaps, Names
from tailrace.traces.layout import ID_MANAGER
from tailrace.traces.spans import Name
from tailrace.traces.store.database import Database


class StoredNames:
    """Our stores list their names. Those of TraceVAE's are in `id_manager`, by default its dataset's."""

    def __init__(self, database: Database, id_manager: Location | None = None) -> None:
        self._database, self._id_manager = database, id_manager

    def of(self, service_id: int, operation_id: int) -> Name:
        return self._listed.get(operation_id) or self.from_maps.of(service_id, operation_id)

    @cached_property
    def _listed(self) -> dict[int, Name]:
        if not self._database.has_tables:
            return {}
        with self._database.explained():
            rows = self._database.connection.execute("SELECT id, service, operation FROM operations")
            return {id_: (service, operation) for id_, service, operation in rows}

    @cached_property
    def from_maps(self) -> Names:
        if self._id_manager is not None:
            return Names(IdMaps.read(self._id_manager))
        file = self._database.file
        root = (file.absolute() if isinstance(file, Path) else file).parent.parent.parent
        return Names(IdMaps.find(root / ID_MANAGER) or IdMaps())
