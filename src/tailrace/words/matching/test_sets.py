"""Read the questions that the option `test_sets` names."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tailrace.sdk import InputError, Job
from tailrace.sdk.contract import InputFile
from tailrace.sdk.errors import one_line
from tailrace.sdk.resources import format_size
from tailrace.words.options import WordsOptions
from tailrace.words.readers.documents import Source
from tailrace.words.readers.fields import MissingField
from tailrace.words.readers.folders import select_corpus
from tailrace.words.readers.formats import EXPECTED, is_corpus_file, is_side_file
from tailrace.words.readers.sources import open_source
from tailrace.words.text.containment import Questions
from tailrace.words.text.strings import Strings

#: The questions are indexed in memory.
MAX_QUESTION_BYTES = 64 << 20

_USUAL_COLUMNS = ("question", "problem", "prompt", "instruction", "query", "input", None)


class TestSets:
    __test__ = False  # pytest would take the class for tests.

    def __init__(self, files: Sequence[InputFile], column: str | None, tokenizer: str) -> None:
        self.names = [one_line(file.name) for file in files]
        texts, places, size = [Strings.of([])], [np.empty((0, 2), np.int64)], 0
        for number, file in enumerate(files):
            source = _open(file, column)
            for block in (block for stream in source.streams(0, 1) for block in stream):
                documents = block.parse()
                for row, cause in documents.bad_records[:1]:
                    raise InputError(file.path, cause, f"{source.unit} {block.first_row() + row:,}")
                if (size := size + len(documents.texts.content)) > MAX_QUESTION_BYTES:
                    limit = format_size(MAX_QUESTION_BYTES)
                    raise InputError(file.path, f"the test sets have over {limit} of questions, the limit.")
                texts.append(documents.texts)
                places.append(np.column_stack([np.full(len(documents.rows), number), documents.rows]))
                places[-1][:, 1] += block.first_row()
            file.check_content()
        if not size:
            raise InputError(files[0].path, "the test sets hold no question.")
        #: `places` has each question's file, by its number in `names`, and its row.
        self.texts, self.places = Strings.concat(texts), np.concatenate(places)
        parts = (json.dumps(self.names).encode(), self.places, self.texts.offsets, self.texts.content)
        self.sha256 = hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()
        self._tokenizer, self._lock = tokenizer, threading.Lock()
        self._questions: Questions | None = None

    @property
    def questions(self) -> Questions:
        """Indexed only when a document is searched, and once for all threads."""
        with self._lock:
            self._questions = self._questions or Questions(self.texts, self._tokenizer)
            return self._questions


def _open(file: InputFile, column: str | None) -> Source:
    for name in [column] if column else _USUAL_COLUMNS:
        try:
            return open_source(file, WordsOptions(doc_column=name))
        except InputError as error:
            if name and not column and (isinstance(error, MissingField) or "its format" in error.cause):
                continue
            raise InputError(
                file.path, error.cause.replace("doc_column", "test_column"), error.place
            ) from None
    raise AssertionError("the last name raises")


def load_test_sets(job: Job[Any], tokenizer: str) -> TestSets | None:
    if "test_sets" not in job.side_inputs:
        return None
    files = job.side_inputs["test_sets"]
    if len(files) != 1:
        files = [file for file in files if is_corpus_file(file.name) or not is_side_file(file.name)]
        derived = set(select_corpus(files, WordsOptions(input_format="json")).descriptions)
        files = [file for place, file in enumerate(files) if place not in derived]
    if not files:
        raise InputError(job.options.test_sets, f"no test set found: expected {EXPECTED}.")
    return _load(tuple(files), job.options.test_column, tokenizer)


_load = lru_cache(1)(TestSets)
