"""The options of the words pipeline."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from tailrace.sdk import TextOptions, option
from tailrace.words.readers.formats import Format

Tokenizer = Literal["unicode", "turkish", "kit"]

#: The options that decide which documents a file holds.
READING_OPTIONS = ("doc_column", "input_format", "text_document", "encoding", "group_column")
DEFAULT_SIMILARITY = 0.8
TEST_COLUMN = (
    "The field of the test sets that holds the question. Default: question, problem, prompt, instruction, "
    "query, input, or else the text's usual names."
)


class WordsOptions(TextOptions):
    """What to count, and how."""

    doc_column: str | None = option(
        None,
        "The column or field that holds the text. A path may pass through lists, as messages.content does, "
        "and title,body joins two. Default: the one called contents, text or content.",
        min_length=1,
    )
    input_format: Format | None = option(
        None, "The format of every input file. Default: told from each file's name, or else its content."
    )
    text_document: Literal["line", "paragraph", "file"] = option(
        "line", "What one document is in a plain text file. A blank line ends a paragraph."
    )
    encoding: str | None = option(
        None, "The encoding of text, JSON and CSV files that have no byte-order mark. Default: UTF-8."
    )
    tokenizer: Tokenizer = option(
        "unicode",
        "How text becomes words. unicode: ICU's words, in any script. turkish: the same, with a dotless i. "
        "kit: delete ASCII punctuation and split at white space.",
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
    near_duplicates: float | None = option(
        None,
        "Also store each document's signature, and count those that are at least this similar to an earlier "
        "one, such as 0.8.",
        ge=0.5,
        le=1,
    )
    test_sets: str | None = option(
        None, "Also count the documents that hold a question from this file or folder.", is_path=True
    )
    test_column: str | None = option(None, TEST_COLUMN, min_length=1)
    kit_output: bool = option(
        False, "Also write words.csv and metadata.json, as data-prep-kit does. It implies the kit tokenizer."
    )
    skip_bad_files: bool = option(
        False, "Set aside and list each file that cannot be read, and count the rest."
    )
    skip_bad_records: bool = option(
        False, "Set aside and list each record or line that cannot be read, and count the rest of its file."
    )
    max_drift: float | None = option(
        None,
        "Hold a day whose Jensen-Shannon divergence from the one before, from 0 to 1, is above this.",
        affects_results=False,
        ge=0,
        le=1,
    )

    @property
    def lists_documents(self) -> bool:
        """Whether the profile has a row for each document."""
        return bool(self.near_duplicates or self.test_sets)

    @property
    def text_fields(self) -> list[str]:
        """The names in `doc_column`."""
        return [name.strip() for name in (self.doc_column or "").split(",") if name.strip()]

    @model_validator(mode="after")
    def _imply_kit(self) -> Self:
        if self.kit_output and "tokenizer" not in self.model_fields_set:
            object.__setattr__(self, "tokenizer", "kit")  # The model is frozen.
        return self

    @field_validator("doc_column", mode="before")
    @classmethod
    def _join_names(cls, value: Any) -> Any:
        """YAML and Python may give several fields as a list."""
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value
