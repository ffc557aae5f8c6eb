"""The one reader of users' YAML files."""

from __future__ import annotations

import re
from typing import Any

import yaml

from tailrace.sdk.errors import InputError, shown
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.text import read_text

MAX_DEPTH = 32
MAX_VALUES = 5_000_000

_BLANKS = {"\t": "tabs", "\xa0": "no-break spaces"}  # They look like spaces, and YAML refuses them.
_TextLoader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_mapping(path: Location) -> dict[str, Any]:
    """Read a file that holds one mapping. An empty file is an empty mapping; a repeated key is an error.

    Keys and values stay text, so `007`, `no` and `1.10` are what the user typed: the caller converts
    them. An unquoted empty value, `~` or `null` is None.
    """
    text = read_text(path)
    try:
        _check_depth(path, text)
        root = yaml.compose(text, _TextLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else None
        cause = getattr(error, "problem", None) or getattr(error, "reason", error)
        line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
        hints = (f" Type plain spaces for this line's {name}." for c, name in _BLANKS.items() if c in line)
        quotes = (
            " Put quotes around a value that has { in it."
            if re.search(r"\{(date|partition|folder)", line)
            else ""
        )
        raise InputError(path, f"not valid YAML: {cause}.{next(hints, quotes)}", place) from None
    value = None if root is None else _Builder(path).build(root, 0)
    if value is not None and not isinstance(value, dict):
        raise InputError(path, "expected lines of `key: value`.", "line 1")
    return value or {}


def _check_depth(path: Location, text: str) -> None:
    # The composer recurses in C, where too deep a file would crash the process.
    depth = 0
    event: Any
    for event in yaml.parse(text, _TextLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(
                path, f"nested over {MAX_DEPTH} levels deep.", f"line {event.start_mark.line + 1}"
            )


class _Builder:
    def __init__(self, path: Location) -> None:
        self.path, self.values = path, 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise self._error(
                node, "its aliases expand without end, or past the limit of five million values."
            )
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text.")
            if key.value in mapping:
                raise self._error(key, f"the key {shown(key.value)} appears twice.")
            mapping[key.value] = self.build(value, depth + 1)
        if isinstance(base := mapping.get("<<"), dict):  # YAML's way of building on another mapping.
            return {key: value for key, value in (base | mapping).items() if key != "<<"}
        return mapping

    def _error(self, node: yaml.Node, cause: str) -> InputError:
        return InputError(self.path, cause, f"line {node.start_mark.line + 1}")
