"""Write many YAML documents at once. PyYAML lays out each distinct shape, and Arrow fills in the values.

A template is nested dicts and lists. Its leaves are strings, the same in every document, or Arrow arrays
of YAML text with a value for each, perhaps in a `Between`. A null leaves its key out, and so does a
container left empty.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailrace.pods.batches.columns import is_given, mismatches
from tailrace.pods.manifests.yaml_text import BARE, KEYWORD, NEEDS_NO_ESCAPE, dump, inline

SEPARATOR = "\n---\n\n"
_TEXT = pa.large_string()


@dataclass(frozen=True)
class Where:
    """A part of a template that only some of the documents have."""

    mask: Any
    content: Any


@dataclass(frozen=True)
class Between:
    """Values with the same text before and after each. That is quicker than joining them twice."""

    before: str
    values: pa.Array
    after: str


def join(*parts: Any) -> pa.Array:
    """Concatenate strings and arrays, row by row. A null part makes its row null."""
    texts = (pa.scalar(part, _TEXT) if isinstance(part, str) else part.cast(_TEXT) for part in parts)
    return pc.binary_join_element_wise(*texts, pa.scalar("", _TEXT))


def whole(values: Any) -> pa.Array:
    """Numbers as integers, with null for NaN."""
    return pa.array(values, from_pandas=True).cast(pa.int64())


def quoted(values: Any) -> Between:
    """Whole numbers as YAML strings."""
    return Between("'", whole(values), "'")


def strings(texts: pa.Array) -> pa.Array:
    """YAML that any parser reads back as exactly these texts."""
    return _each_distinct(texts, _quoted_if_need_be)


def valid_names(names: pa.Array) -> pa.Array:
    """The same as `strings`, but quicker, for distinct texts that have passed as Kubernetes names."""
    # Every keyword is shorter than six letters.
    is_plain = pc.and_(pc.greater_equal(names, "a"), pc.greater(pc.binary_length(names), 5))
    return names.cast(_TEXT) if pc.all(is_plain).as_py() else _quoted_if_need_be(names.cast(_TEXT))


def sequences(texts: pa.Array, separator: str) -> pa.Array:
    """For each text, a YAML list of its distinct pieces."""

    def write(distinct: pa.Array) -> pa.Array:
        pieces = (dict.fromkeys(text.split(separator)) for text in distinct.to_pylist())
        return pa.array(map(inline, map(tuple, pieces)), _TEXT)

    return _each_distinct(texts, write)


def _each_distinct(texts: pa.Array, write: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), _TEXT)
    encoded = texts.cast(_TEXT).dictionary_encode()
    return write(encoded.dictionary).take(encoded.indices)


def _quoted_if_need_be(texts: pa.Array) -> pa.Array:
    needs_quotes = mismatches(texts, BARE) | ~mismatches(texts, KEYWORD)
    if not needs_quotes.any():
        return texts
    written = pc.if_else(needs_quotes, join("'", texts, "'"), texts)
    odd = mismatches(texts, NEEDS_NO_ESCAPE)
    return pc.replace_with_mask(written, odd, pa.array(map(inline, texts.filter(odd).to_pylist()), _TEXT))


def render(template: Any, count: int) -> pa.Array:
    """`count` documents, at least one, each with SEPARATOR before it."""
    groups = [np.arange(count)]
    for mask in _masks(template):
        groups = [half for rows in groups for half in (rows[mask[rows]], rows[~mask[rows]]) if len(half)]
    documents = pa.concat_arrays([_render_alike(template, rows) for rows in groups])
    return documents.take(np.argsort(np.concatenate(groups), kind="stable")) if groups[1:] else documents


def as_bytes(documents: pa.Array) -> pa.Buffer:
    """The texts of a whole array, one after another, without a copy."""
    _, offsets, data = documents.buffers()
    return data[: int(np.frombuffer(offsets, np.int64)[len(documents)])]


def _masks(node: Any) -> Iterator[NDArray[np.bool_]]:
    """Everything that tells one shape of document from another."""
    if isinstance(node, Where):
        yield node.mask
        yield from _masks(node.content)
    elif isinstance(node, Between):
        yield from _masks(node.values)
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _masks(child)
    elif isinstance(node, pa.Array) and node.null_count:
        yield is_given(node)


def _render_alike(template: Any, rows: NDArray[np.int64]) -> pa.Array:
    values: list[Any] = []
    pieces = _laid_out(json.dumps(_skeleton(template, int(rows[0]), values)))
    parts: list[Any] = [pieces[0]]
    for slot, following in zip(pieces[1::2], pieces[2::2], strict=True):
        value = values[int(slot)]
        if isinstance(value, str):
            parts[-1] += inline(value) + following
        else:
            parts[-1] += value.before
            parts += [value.values.take(rows), value.after + following]
    return join(*parts)


@lru_cache(maxsize=256)
def _laid_out(skeleton: str) -> list[str]:
    """The YAML of a skeleton that is given as JSON: pieces of text, with a slot's number between each two."""
    # Values are all slots, and a valid key holds no `$`, so nothing else can be mistaken for one.
    return re.split(r"'\$(\d+)'", SEPARATOR + dump(json.loads(skeleton)))


def _skeleton(node: Any, row: int, values: list[Any]) -> Any:
    """The document of `row`, with a slot for each value, or None if nothing is left of it."""
    if isinstance(node, Where):
        return _skeleton(node.content, row, values) if node.mask[row] else None
    if isinstance(node, dict):
        children = {key: _skeleton(child, row, values) for key, child in node.items()}
        return {key: child for key, child in children.items() if child is not None} or None
    if isinstance(node, list):
        items = [_skeleton(child, row, values) for child in node]
        return [item for item in items if item is not None] or None
    if isinstance(node, pa.Array):
        node = Between("", node, "")
    if node is None or (isinstance(node, Between) and not node.values[row].is_valid):
        return None
    values.append(node)
    return f"${len(values) - 1}"
