"""The options of the words pipeline."""

from __future__ import annotations

from typing import Literal

from tailrace.sdk import TextOptions, option


class WordsOptions(TextOptions):
    """What to count, and how."""

    doc_column: str = option(
        "contents", "The parquet column or JSON field that holds the text.", min_length=1
    )
    text_document: Literal["line", "file"] = option("line", "What one document is in a plain text file.")
    encoding: str | None = option(
        None, "The encoding of text and JSON Lines files that have no byte-order mark. Default: UTF-8."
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
    kit_output: bool = option(
        False, "Also write words.csv and metadata.json, as data-prep-kit's profiler does."
    )
    skip_bad_files: bool = option(
        False, "Set aside and list each file that cannot be read, and count the rest."
    )
    max_drift: float | None = option(
        None,
        "Fail the drift check if the Jensen-Shannon divergence, from 0 to 1, is above this.",
        affects_results=False,
        ge=0,
        le=1,
    )
