"""The options of the words pipeline."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import PrivateAttr, field_validator

from tailrace.sdk import TextOptions, option
from tailrace.words.readers.formats import Format

DEFAULT_DOC_COLUMN = "contents"
#: The options that decide which documents a file holds.
READING_OPTIONS = ("doc_column", "input_format", "text_document", "encoding", "group_column")


class WordsOptions(TextOptions):
    """What to count, and how."""

    doc_column: str = option(
        DEFAULT_DOC_COLUMN,
        "The column or field that holds the text. A path may pass through lists, as messages.content does, "
        "and title,body joins two. If the default is missing, text or content is taken.",
        min_length=1,
    )
    input_format: Format | None = option(
        None, "The format of every input file. Default: told from each file's name, or else its content."
    )
    text_document: Literal["line", "file"] = option("line", "What one document is in a plain text file.")
    encoding: str | None = option(
        None, "The encoding of text, JSON and CSV files that have no byte-order mark. Default: UTF-8."
    )
    tokenizer: Literal["kit", "unicode"] = option(
        "kit",
        "How lower-cased text becomes words. kit: delete ASCII punctuation and split at white space. "
        "unicode: split at Unicode word boundaries.",
    )
    group_column: str | None = option(
        None,
        "Also give figures for each value of this column, such as language or meta.source.",
        min_length=1,
    )
    ngrams: int | None = option(None, "Also count phrases of this many words, exactly.", ge=2, le=16)
    top_ngrams: int = option(10_000, "How many of the most common phrases to keep.", ge=1, le=1_000_000)
    count_tokens: str | None = option(
        None, "Also count each document's tokens with this tokenizer.json from Hugging Face.", is_path=True
    )
    kit_output: bool = option(
        False, "Also write words.csv and metadata.json, as data-prep-kit's profiler does."
    )
    skip_bad_files: bool = option(
        False, "Set aside and list each file that cannot be read, and count the rest."
    )
    skip_bad_records: bool = option(
        False, "Set aside and list each record or line that cannot be read, and count the rest of its file."
    )
    max_drift: float | None = option(
        None,
        "Fail the drift check if the Jensen-Shannon divergence, from 0 to 1, is above this.",
        affects_results=False,
        ge=0,
        le=1,
    )

    _has_named_column: bool = PrivateAttr(False)

    @property
    def may_guess_column(self) -> bool:
        return self.doc_column == DEFAULT_DOC_COLUMN and not self._has_named_column

    def as_given(self) -> Self:
        """A copy that guesses no column if the caller named one, even the default.

        A workspace records every option's value, and so cannot tell the default from the same name typed.
        """
        copy = self.model_copy()
        copy._has_named_column = "doc_column" in self.model_fields_set
        return copy

    @field_validator("doc_column", mode="before")
    @classmethod
    def _join_names(cls, value: Any) -> Any:
        """YAML and Python may give several fields as a list."""
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value
