"""Find the fields that the options name, in a record or a schema.

Both are given as nested dicts and lists. In a schema, a list has one item, and a leaf is any other value.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.tables.csv_layout import column_key
from tailrace.words.options import WordsOptions

FieldPath: TypeAlias = list[str]

#: The usual names of the text. The first is taken whatever it holds, and the others if they hold plain text.
CANDIDATES = ("contents", "text", "content")
ID_NAMES = ("id", "document_id", "doc_id", "uuid", "url")
_NAMES_SHOWN = 50

_key_of = lru_cache(4096)(column_key)


class MissingField(InputError):
    pass


@dataclass(frozen=True)
class Fields:
    texts: list[FieldPath]  #: Their values, joined by line breaks, are the document.
    group: FieldPath | None
    id: str | None = None  #: A top-level field with the document's id or URL, if that is wanted.

    @property
    def paths(self) -> list[FieldPath]:
        return [*self.texts, self.group] if self.group else self.texts


class FieldFinder:
    """Looks at records, or at one schema, until it has seen every field that the options name."""

    def __init__(self, options: WordsOptions, kind: str) -> None:
        self._options, self._kind = options, kind
        self._column, self._parts = options.doc_column or CANDIDATES[0], options.text_fields
        self._wanted = dict.fromkeys(filter(None, [self._column, *self._parts, options.group_column]))
        self._found: dict[str, FieldPath] = {}
        self._candidates: dict[str, None] = {}
        self._seen: dict[str, Any] = {}
        self._id: str | None = None

    def look_at(self, record: Mapping[str, Any], text_kinds: Any = (str,), id_kinds: Any = (int,)) -> None:
        """The kinds are the types of the values, or in a schema the leaves, that are text and integers."""
        for name in self._wanted:
            if name not in self._found and (path := find_field(record, name)):
                self._found[name] = path
        if self._options.lists_documents and not self._id:
            plain = {name: 0 for name, value in record.items() if _is_of(value, (*text_kinds, *id_kinds))}
            self._id = next((path[0] for name in ID_NAMES if (path := find_field(plain, name))), None)
        if len(self._seen) <= _NAMES_SHOWN:
            self._seen |= {name: value for name, value in record.items() if not self._seen.get(name)}
        if not self._options.doc_column:
            for name, value in record.items():
                if _key_of(name) in CANDIDATES[1:] and _is_of(value, text_kinds):
                    self._candidates[name] = None

    @property
    def is_done(self) -> bool:
        return self._has_group and self._text_paths() is not None

    @property
    def has_candidate(self) -> bool:
        """Whether only the first of the usual names is missing, and another can stand in for it."""
        return self._has_group and bool(self._candidates)

    @property
    def _has_group(self) -> bool:
        return not self._options.group_column or self._options.group_column in self._found

    def _text_paths(self) -> list[FieldPath] | None:
        for names in ([self._column], self._parts):
            if names and all(name in self._found for name in names):
                return [self._found[name] for name in names]
        return None

    def fields(self, file: object) -> Fields:
        options, texts = self._options, self._text_paths()
        if not options.doc_column:
            texts = [*(texts or []), *([name] for name in self._candidates)]
            if texts[1:]:
                names = " and ".join(shown(path[0]) for path in texts)
                cause = f"it is ambiguous which {self._kind} is the text, since it has {names}."
                raise InputError(file, f"{cause} Name the right one with the doc_column option.")
        if not texts:
            missing = [name for name in self._parts if name not in self._found][:1]
            raise self._missing(
                file, missing or ([self._column] if self._parts else CANDIDATES), "doc_column"
            )
        if options.group_column and not self._has_group:
            raise self._missing(file, [options.group_column], "group_column")
        return Fields(texts, self._found[options.group_column] if options.group_column else None, self._id)

    def _missing(self, file: object, names: Sequence[str], option: str) -> InputError:
        is_unfit = names == CANDIDATES and any(_key_of(name) in names for name in self._seen)
        wanted = " or ".join(map(shown, names)) + (" that holds plain text" if is_unfit else "")
        cause = f"no {self._kind} {wanted}. It has: {list_fields(self._seen)}."
        error = MissingField if option == "doc_column" else InputError
        return error(file, f"{cause} Name the right one with the {option} option.")


def _is_of(value: Any, kinds: Sequence[Any]) -> bool:
    return type(value) in kinds or value in kinds


def find_field(value: Any, wanted: str) -> FieldPath | None:
    """The path to a field, through any lists. Letter case, spaces, `_` and `-` matter only to break a tie."""
    if isinstance(value, list):
        return next(filter(None, (find_field(item, wanted) for item in value)), None)
    if not isinstance(value, dict):
        return None
    if wanted in value:
        return [wanted]
    alike = [name for name in value if _key_of(name) == _key_of(wanted)]
    if len(alike) == 1:
        return alike
    outer, dot, inner = wanted.partition(".")
    parent = find_field(value, outer) if dot else None
    rest = find_field(value[parent[0]], inner) if parent else None
    return parent + rest if parent and rest else None


def list_fields(value: Any, prefix: str = "") -> str:
    names = list(dict.fromkeys(islice(_dotted_names(value, prefix, 4), 100 * _NAMES_SHOWN)))
    listed = ", ".join(map(shown, names[:_NAMES_SHOWN])) + (", ..." if names[_NAMES_SHOWN:] else "")
    return listed or "none"


def _dotted_names(value: Any, prefix: str, depth: int) -> Iterator[str]:
    if depth and value and isinstance(value, dict):
        for name, inner in value.items():
            yield from _dotted_names(inner, f"{prefix}.{name}" if prefix else name, depth - 1)
    elif depth and isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value:
            yield from _dotted_names(item, prefix, depth)
    elif prefix:
        yield prefix
