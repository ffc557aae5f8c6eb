"""A query's result, as a frame, as rows of text, or in a file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tailrace.sql.database import Database, identifier, literal

if TYPE_CHECKING:
    import pandas as pd

RESULT = "tailrace_result"

_COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "jsonl": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
    "parquet": "FORMAT parquet, COMPRESSION zstd",
}
# What a spreadsheet would run as a formula.
_FORMULA = literal(r"^\s*[-+=@].")


class Result:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._types = database.column_types(RESULT)
        self.columns = list(self._types)
        self.row_count: int = database.run(f"SELECT count(*) FROM {RESULT}")[0][0]

    def frame(self) -> pd.DataFrame:
        frame = self._database.connection.execute(self._select("frame")).df()
        for name, kind in self._types.items():
            if kind == "HUGEINT" and frame[name].dtype.kind == "f":  # Only Python's own integers hold these.
                values = self._database.run(f"SELECT {identifier(name)} FROM {RESULT}")
                frame[name] = frame[name].astype(object)
                frame.loc[:, name] = [value for (value,) in values]
        return frame

    def rows_as_text(self) -> list[tuple[Any, ...]]:
        return self._database.run(f"SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM {RESULT}")

    def write(self, form: str, *, guard_formulas: bool = False) -> Path:
        """A temporary file with the result, as `csv`, `tsv`, `jsonl`, `json` or `parquet`."""
        file = self._database.new_file(f".{form}")
        select = self._guarded_select() if guard_formulas else self._select(form)
        self._database.run(f"COPY ({select}) TO {literal(file)} ({_COPY_OPTIONS[form]})")
        return file

    def formula_count(self) -> int:
        """The cells, those of the header included, to which `guard_formulas` adds an apostrophe."""
        tests = [_is_formula(identifier(name)) for name, kind in self._types.items() if _is_text(kind)]
        counts = " + ".join(f"count(*) FILTER ({test})" for test in tests)
        in_rows = self._database.run(f"SELECT {counts} FROM {RESULT}")[0][0] if tests else 0
        return in_rows + len(self._formula_headers())

    def _formula_headers(self) -> set[str]:
        headers = f"FROM (SELECT unnest([{', '.join(map(literal, self.columns))}]) AS header)"
        return {header for (header,) in self._database.run(f"{headers} WHERE {_is_formula('header')}")}

    def _guarded_select(self) -> str:
        columns, formulas = [], self._formula_headers()
        for name, kind in self._types.items():
            value = identifier(name)
            if _is_text(kind):
                value = f"if({_is_formula(value)}, '''', '') || {value}::VARCHAR"
            header = f"'{name}" if name in formulas else name
            columns.append(f"{value} AS {identifier(header)}")
        return f"SELECT {', '.join(columns)} FROM {RESULT}"

    def _select(self, form: str) -> str:
        names = map(identifier, self._types)
        columns = [
            f"{self._value(n, kind, form)} AS {n}"
            for n, kind in zip(names, self._types.values(), strict=True)
        ]
        return f"SELECT {', '.join(columns)} FROM {RESULT}"

    def _value(self, column: str, kind: str, form: str) -> str:
        if kind == "HUGEINT" and form in ("frame", "parquet"):
            # Every sum of integers has this type, which pandas and parquet would get as a rounded float.
            too_large = (
                f"FROM {RESULT} WHERE {column} IS NOT NULL AND try_cast({column} AS BIGINT) IS NULL LIMIT 1"
            )
            return f"{column}::{'DECIMAL(38, 0)' if self._database.run(too_large) else 'BIGINT'}"
        if kind in ("FLOAT", "DOUBLE") and form in ("json", "jsonl"):
            return f"CASE WHEN isfinite({column}) THEN {column} END"
        return column


def _is_text(kind: str) -> bool:
    return kind in ("VARCHAR", "BLOB", "VARIANT") or kind.startswith(("ENUM", "UNION"))


def _is_formula(column: str) -> str:
    text = f"{column}::VARCHAR"
    return f"regexp_matches({text}, {_FORMULA}, 's') AND try_cast({text} AS DOUBLE) IS NULL"
