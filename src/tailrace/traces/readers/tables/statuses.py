"""Which values of a table's status column mean that the span failed."""

from __future__ import annotations

import re
import unicodedata

import numpy as np

from tailrace.sdk.arrays import Array
from tailrace.sdk.arrow import to_numpy
from tailrace.sdk.tables.cells import bare
from tailrace.sdk.tables.files import Rows

_NO_ERROR = {"", "-", "\\n", "false", "n/a", "na", "nan", "none", "null"}
_NO_ERROR |= {"ok", "success", "succeeded", "unset", "status_code_ok", "status_code_unset"}
#: The numbers below 100 that each convention counts as errors. From 100 on, a number is an HTTP status.
_SMALL_ERROR_CODES = {"http": (), "grpc": range(1, 100), "otlp": (2,)}


def read_errors(rows: Rows, column: str, rule: str | None) -> Array:
    """`rule` is `http`, `grpc`, `otlp`, or the values that are errors with `|` between them."""
    encoded = rows.text(column, optional=True).dictionary_encode()
    verdicts = [_is_error(_normal(text), rule) for text in encoded.dictionary.to_pylist()]
    codes = to_numpy(encoded.indices)
    if None in verdicts:
        cause = "may or may not be an error. In column_map, set errors to grpc, otlp, or values such as 1|2"
        rows.refuse(np.array([verdict is None for verdict in verdicts])[codes], column, cause)
    return np.array(verdicts, bool)[codes]


def _normal(text: str) -> str:
    word = unicodedata.normalize("NFKC", bare(text)).lower().removesuffix(".")
    return re.sub(r"^(\d+)[.,]0+$", r"\1", word)


def _is_error(status: str, rule: str | None) -> bool | None:
    """None for a number that is an error in one convention and not in another."""
    if rule and rule not in _SMALL_ERROR_CODES:
        return status in map(_normal, rule.split("|"))
    if not (number := re.match(r"[0-9]{1,9}(?: |$)", status)):
        return status not in _NO_ERROR
    code = int(number[0])
    if not 0 < code < 100:
        return code >= 500
    return code in _SMALL_ERROR_CODES[rule] if rule else None
