"""Fold the ids in operations' names into templates such as `GET /orders/{id}`.

The result depends only on the name and the span's route, never on the other spans, so that days agree.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from tailrace.traces.spans import Name, SpanBatch

_PLACEHOLDER = "{id}"
_PATH = re.compile(r"(?<!\S)(?:https?://[^/\s]*)?/\S*")
_WORD = re.compile(
    r"""(?<![^\W_])(?:
        (?P<kept>(?:https?|utf|sha|iso|rfc|tls|ssl|aes|base|ipv|x)[-_/.]\d{1,4}(?:[-.]\d{1,2})?  # SHA-256
            | v\d{1,3}(?:[._]\d{1,2})+ | \d{1,2}(?:\.\d{1,2}){1,2}(?!\.\d))  # A version.
        | (?P<id>[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12} | \d+(?:\.\d+)* | 0x[0-9a-f]+)
        | [a-z0-9]{7,}
    )(?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)
# A hash; a number with a prefix; a ULID; and a token with several groups of digits and no word in it.
_is_generated = re.compile(
    r"(?=.*\d)[0-9a-fA-F]+|[0-9a-fA-F]{16,}|.*\d{6}.*|(?=.*\d)[0-9A-Z]{20,}"
    r"|(?=.{14})(?!.*[A-Z][a-z]{4}|[a-z]{6})\D*(?:\d+\D+){2,}\d.*"
).fullmatch


@lru_cache(maxsize=1 << 14)
def template_of(operation: str, route: str = "") -> str:
    if route.startswith("/") and route.strip("/*"):  # A route that matches any path says less than the path.
        operation = _PATH.sub(lambda _: route, operation, count=1)
    if operation.isdigit():  # Anonymised data numbers its operations.
        return operation
    return _WORD.sub(_folded, operation)


def _folded(word: re.Match[str]) -> str:
    return _PLACEHOLDER if word["id"] or (not word["kept"] and _is_generated(word[0])) else word[0]


def fold_name(name: Name, route: str = "", is_known: Callable[[Name], bool] | None = None) -> Name:
    """With id maps, a name changes only if they lack it and have its template."""
    template = name[0], template_of(name[1], route)
    return name if is_known and (is_known(name) or not is_known(template)) else template


def fold_names(batch: SpanBatch, is_known: Callable[[Name], bool] | None = None) -> SpanBatch:
    routes = batch.routes or [""] * len(batch.names)
    names = [fold_name(name, route, is_known) for name, route in zip(batch.names, routes, strict=True)]
    return SpanBatch(batch.spans, names, batch.size)
