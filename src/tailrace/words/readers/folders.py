"""Tell a corpus's files from the others in its folder, where their names alone do not."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tailrace.sdk import InputError, read_text
from tailrace.sdk.storage.locations import FileInfo
from tailrace.words.options import WordsOptions
from tailrace.words.readers.fields import MissingField
from tailrace.words.readers.formats import format_of
from tailrace.words.readers.sources import GUESSED_TEXT, UnknownFormat, open_source

_SAVED_STATE, _SAVED_SPLITS = "state.json", "dataset_dict.json"
_DOUBTFUL = (None, "csv", "tsv")


class Selection(NamedTuple):
    corpus: list[int]  #: The places of the files to count.
    unread: dict[int, str]  #: Those of the files to warn about, with the reason.
    descriptions: list[int]  #: Those of the files that describe the corpus, or are derived from it.


def select_corpus(files: Sequence[FileInfo], options: WordsOptions, named: Collection[str] = ()) -> Selection:
    """`named` are the paths that the user gave one by one. These are counted, or else they are errors."""
    descriptions, unread = _saved_datasets(files)
    descriptions |= {n for n in _dolma_attributes(files, options) if str(files[n].path) not in named}
    if not options.input_format and any(
        format_of(file.name) not in _DOUBTFUL for place, file in enumerate(files) if place not in descriptions
    ):
        # Beside parquet or JSON, a table without the text's column is likely an index or a list of labels.
        for place, file in enumerate(files):
            is_doubtful = format_of(file.name) in _DOUBTFUL and str(file.path) not in named
            if is_doubtful and (reason := _why_no_corpus(file, options)):
                unread[place] = reason
    corpus = [place for place in range(len(files)) if place not in descriptions and place not in unread]
    return Selection(corpus, unread, sorted(descriptions))


def _dolma_attributes(files: Sequence[FileInfo], options: WordsOptions) -> Iterator[int]:
    """Dolma keeps its scores in `attributes/`, beside `documents/`."""
    roots = {root for file in files for root in _folders_named("documents", f"/{file.path}")}
    for place, file in enumerate(files):
        if roots.intersection(_folders_named("attributes", f"/{file.path}")) and _why_no_corpus(
            file, options
        ):
            yield place


def _folders_named(name: str, path: str) -> list[str]:
    """The parent of each folder of that name on the path."""
    return [path[: match.start()] for match in re.finditer(f"/{name}(?=/)", path)]


def _why_no_corpus(file: FileInfo, options: WordsOptions) -> str | None:
    try:
        if file.size and open_source(file, options).note != GUESSED_TEXT:
            return None
    except MissingField as error:
        return error.cause.removesuffix(" Name the right one with the doc_column option.")
    except UnknownFormat:
        pass
    except InputError:
        return None  # It is part of the corpus, and counting it will report the fault.
    return "neither its name nor its content tells its format." if file.size else "it is empty."


def _saved_datasets(files: Sequence[FileInfo]) -> tuple[set[int], dict[int, str]]:
    """The descriptions in folders from Hugging Face's `save_to_disk`, and the Arrow files they do not list.

    Those are left from an earlier save, and would count documents twice.
    """
    descriptions, unlisted = set(), {}
    for place, file in enumerate(files):
        if file.path.name == _SAVED_SPLITS and _read_list(file, "splits") is not None:
            descriptions.add(place)
        if file.path.name != _SAVED_STATE or (entries := _read_list(file, "_data_files")) is None:
            continue
        listed = {str(entry.get("filename")) for entry in entries if isinstance(entry, dict)}
        beside = {f.path.name: n for n, f in enumerate(files) if f.path.parent == file.path.parent}
        if missing := sorted(listed - beside.keys()):
            raise InputError(file.path, f"it lists {missing[0]}, which is not there. Is the copy complete?")
        descriptions |= {beside[name] for name in (_SAVED_STATE, "dataset_info.json") if name in beside}
        for name in beside.keys() - listed:
            if format_of(name) == "arrow":
                unlisted[beside[name]] = f"{_SAVED_STATE} does not list it as part of the dataset."
    return descriptions, dict(sorted(unlisted.items()))


def _read_list(file: FileInfo, key: str) -> list[object] | None:
    with suppress(InputError, ValueError, AttributeError, RecursionError):
        if isinstance(value := json.loads(read_text(file.path, 16 << 20, encoding="utf-8")).get(key), list):
            return value
    return None
