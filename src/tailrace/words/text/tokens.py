"""Count a language model's tokens, with Hugging Face's `tokenizers` library."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from tailrace.sdk import InputError, Job, UsageError, local_copy
from tailrace.sdk.arrays import Ints
from tailrace.sdk.compressed import refuse_lfs_pointer
from tailrace.sdk.contract import InputFile
from tailrace.sdk.lazy import import_extra
from tailrace.sdk.storage.locations import read_range
from tailrace.words.text.strings import Strings

_USUAL_NAME = "tokenizer.json"
_MAX_FILE_BYTES = 256 << 20


class TokenCounter:
    def __init__(self, file: InputFile) -> None:
        self._library = import_extra("tokenizers", "tokens", "The count_tokens option")
        self._path, self.name, self.library_version = file.path, file.name, self._library.__version__
        refuse_lfs_pointer(file.path, read_range(file.path, 0, 64))
        if file.size > _MAX_FILE_BYTES:
            raise InputError(file.path, f"too large to be a {_USUAL_NAME}. Is it the model's weights?")
        with local_copy(file.path) as path:
            self.sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
            file.check_content(self.sha256)
            with self._explaining(f"not a {_USUAL_NAME} that the tokenizers library can load"):
                self._tokenizer = self._library.Tokenizer.from_file(str(path)).compile()

    def count(self, texts: Strings) -> Ints:
        """The tokens of each text alone: none are added around it, and it is neither padded nor cut."""
        batch = texts.to_arrow(pa.large_string()).to_pylist()
        with self._explaining("this tokenizer cannot encode the corpus"):
            encodings = self._tokenizer.encode_batch(
                batch, add_special_tokens=False, padding=None, truncation=None
            )
        return np.fromiter(map(len, encodings), np.int64, len(batch))

    @contextmanager
    def on_callers_threads(self) -> Iterator[None]:
        """Turn off the library's own threads, which would ignore the threads option."""
        before = self._library.get_max_threads()
        self._library.set_max_threads(1)
        try:
            yield
        finally:
            self._library.set_max_threads(before)

    @contextmanager
    def _explaining(self, cause: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The library raises no class of its own.
            # Not an InputError, which `skip_bad_files` would blame on a file of the corpus.
            raise UsageError(f"{self._path}: {cause} ({error}).") from None


def token_counter(job: Job[Any]) -> TokenCounter | None:
    """The tokenizer that `count_tokens` names: a file, or a model's folder that holds one."""
    if "count_tokens" not in job.side_inputs:
        return None
    files = job.side_inputs["count_tokens"]
    chosen = [file for file in files if file.name == _USUAL_NAME or len(files) == 1]
    if not chosen:
        raise InputError(job.options.count_tokens, f"this folder has no {_USUAL_NAME}.")
    return _load(chosen[0])


_load = lru_cache(1)(TokenCounter)
