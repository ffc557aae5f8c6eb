"""Tell a file that is one object around a list of records, such as `{"data": [...]}`, from one record."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple

from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.words.options import WordsOptions
from tailrace.words.readers.content import Content
from tailrace.words.readers.fields import CANDIDATES, find_field

#: Lists that hold a corpus. Any other, such as `messages`, may be the parts of one document.
_COLLECTIONS = re.compile(
    "data|records|rows|documents|docs|items|examples|articles|results|train|validation|dev|test",
    re.IGNORECASE,
)
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_RECORDS = re.compile(r"\[\s*(?=[{\]])")
_decode = json.JSONDecoder().raw_decode


class Wrapper(NamedTuple):
    opening: bytes  #: The text up to the list's first record.
    options: WordsOptions  #: With paths that start at a record.
    is_named: bool  #: Whether `doc_column` chose this list.

    def problem_with(self, closing: bytes) -> str | None:
        """What is wrong with the text from the list's closing bracket on."""
        try:
            members = json.loads(b'{"": [' + closing)
        except (ValueError, RecursionError):
            return "the object around the records is cut short, or more follows it."
        others = [
            key
            for key, value in members.items()
            if isinstance(value, list) and _has_text(value, self.options)
        ]
        if others and not self.is_named:
            cause = f"the list {shown(others[0])} holds documents too."
            return f"{cause} Choose one list with the doc_column option, as in LIST.FIELD."
        return None


def find_wrapper(content: Content, options: WordsOptions) -> Wrapper | None:
    text = content.first_text
    if not text.startswith("{") or "[" not in text:
        return None
    record: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        record, end = _decode(text)
        if text[end:].strip():
            return None
    if any(find_field(dict.fromkeys(record), name) for name in options.text_fields or CANDIDATES):
        return None
    for key, at in _members(text):
        if key in (options.text_fields or CANDIDATES):
            return None
        if _RECORDS.match(text, at) and (inner := _options_within(key, text, at, options)):
            wrapper = Wrapper(text[: at + 1].encode(), inner, inner.doc_column != options.doc_column)
            return wrapper if _is_one_object(content) else None
    key, dot, _ = (options.doc_column or "").partition(".")
    if (
        dot
        and _COLLECTIONS.fullmatch(key)
        and not record
        and f'"{key}"' not in text
        and _is_one_object(content)
    ):
        raise InputError(content.path, f"no list {shown(key)} starts in its first 64 KiB. Save it by itself.")
    return None


def _members(text: str) -> Iterator[tuple[str, int]]:
    """The keys of the object that the text starts with, and where their values start, as far as it goes."""
    at = 0
    with suppress(ValueError, RecursionError):
        while match := _KEY.match(text, at):
            yield json.loads(match[1]), match.end()
            at = _decode(text, match.end())[1]


def _options_within(key: str, text: str, at: int, options: WordsOptions) -> WordsOptions | None:
    """The options for the records of the list at `at`, or None if they are not the documents."""
    prefix, is_collection = f"{key}.", bool(_COLLECTIONS.fullmatch(key))
    if any(name.startswith(prefix) for name in options.text_fields):
        paths = {
            "doc_column": ",".join(name.removeprefix(prefix) for name in options.text_fields),
            "group_column": options.group_column and options.group_column.removeprefix(prefix),
        }
        return options.model_copy(update=paths) if is_collection else None
    try:
        has_text = _has_text(_decode(text[at + 1 :].lstrip())[0], options)
    except (ValueError, RecursionError):  # The list is empty, or its first record is very long.
        return options if is_collection else None
    return options if has_text and key.lower() != "messages" else None


def _has_text(records: Any, options: WordsOptions) -> bool:
    return any(find_field(records, name) for name in options.text_fields or CANDIDATES)


def _is_one_object(content: Content) -> bool:
    """False for JSON Lines whose first line is longer than the file's head."""
    if "\n" in content.first_text:
        return True
    with closing(content.utf8_chunks()) as chunks:
        last = b""
        for chunk in chunks:
            if b"}\n{" in (last + chunk).replace(b"\r", b""):
                return False
            last = chunk[-3:]
    return True
