"""Documents to words, by the tokenizer that a profile names."""

from __future__ import annotations

import unicodedata
from functools import cache

from tailrace.words.text.kit_words import kit_words
from tailrace.words.text.strings import Strings, Words
from tailrace.words.text.unicode_words import unicode_words


def tokenize(documents: Strings, tokenizer: str) -> Words:
    if tokenizer == "kit":
        return kit_words(documents)
    return unicode_words(documents, is_turkish=tokenizer == "turkish")


@cache
def unicode_version(tokenizer: str) -> str:
    """Names the tables and dictionaries that the tokenizer uses here. Others may give other words."""
    if tokenizer == "kit":
        return unicodedata.unidata_version
    import icu4py

    return f"ICU {icu4py.icu_version_info[0]}"
