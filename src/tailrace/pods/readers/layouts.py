"""A layout says which column of a list holds what, and in which unit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tailrace.sdk.tables.files import TableFile

Kind = Literal["pods", "nodes"]

MAPPED = "mapped"
DEFAULT_UNITS = {"cpu": "cores", "gpus": "gpus", "memory": "MiB", "disk": "MiB", "time": "seconds"}


@dataclass(frozen=True)
class Layout:
    """`columns`, `labels` and `annotations` map a field or a key to the column that holds it."""

    family: str
    kind: Kind
    columns: Mapping[str, str]
    #: The columns that a header must have to be of this layout.
    required: Sequence[str]
    units: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    #: For some fields, the text that stands in for an empty cell.
    defaults: Mapping[str, str] = field(default_factory=dict)
    #: The fields that hold a job's total, to be divided over its workers. The others are for each worker.
    totals: Sequence[str] = ()
    #: Whether each worker of a job ran on a node of its own.
    workers_are_nodes: bool = False
    name_prefix: str = ""
    #: More columns whose text is added to the name, each after a `-`.
    name_suffixes: Sequence[str] = ()
    #: If set, names are whole numbers, padded with zeros to this width.
    name_digits: int | None = None
    #: Whether names are put in lower case, with `-` for what a name may not hold.
    tidy_names: bool = False
    #: Text columns that hold numbers, where `13.0` means `13`.
    numeric: Sequence[str] = ()
    #: For some columns, the patterns of which a row must match one, and those of which it must match none.
    keep: Mapping[str, Sequence[str]] = field(default_factory=dict)
    skip: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The names of the columns, for a file that has no header row.
    header: Sequence[str] = ()
    #: A regular expression for each cell of such a file, which tells it from others of the same width.
    typical_row: Sequence[str] = ()
    #: Whether a scheduler wrote the list. Its user cannot fix it, so rows that describe no run are set aside
    #: and not refused, and labels are made valid.
    is_log: bool = False
    #: For some fields, the reason under which a row that has no value there is set aside.
    needs: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.family} {self.kind}"

    def unit(self, quantity: str) -> str:
        return self.units.get(quantity, DEFAULT_UNITS[quantity])

    def column_names(self) -> list[str]:
        keyed = [*self.columns.values(), *self.labels.values(), *self.annotations.values()]
        return list(dict.fromkeys([*keyed, *self.name_suffixes, *self.keep, *self.skip]))

    def within(self, table: TableFile) -> Layout:
        """This layout, without the columns that the table lacks."""

        def present(columns: Mapping[str, str]) -> dict[str, str]:
            return {key: column for key, column in columns.items() if table.has(column)}

        return replace(
            self,
            columns=present(self.columns),
            labels=present(self.labels),
            annotations=present(self.annotations),
        )
