"""`summary.json`, which says what a profile holds and how it was made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tailrace.sdk import InputError
from tailrace.sdk.storage.locations import Location, PathLike, locate
from tailrace.sdk.storage.stored import Part, Stored
from tailrace.words.options import Tokenizer

SUMMARY = "summary.json"
#: Raise one when the same text would give other words or signatures.
TOKENIZER_VERSIONS = {"kit": 1, "unicode": 2, "turkish": 2}


class Bin(Part):
    low: int
    high: int
    documents: int


class Lengths(Part):
    total: int
    quantiles: dict[
        str, int
    ]  #: By percent: the least length that this share of the documents are at or below.
    histogram: list[Bin]


class Ngrams(Part):
    size: int
    max_undercount: int = 0  #: A listed phrase occurs at most this much more often than it says.
    max_unlisted: int = 0  #: A phrase that is not listed occurs at most this often.
    max_unstored: int | None = None  #: The same, for one that is not among the rarer phrases either.

    @property
    def max_missed(self) -> int:
        """How much of a phrase's count a sum may miss, in this profile."""
        return self.max_unlisted if self.max_unstored is None else self.max_unstored


class BadFile(Part):
    name: str
    problem: str


class TokenizerFile(Part):
    name: str
    sha256: str


class SearchedQuestions(Part):
    files: list[str]
    questions: int
    sha256: str


class Origin(Stored):
    """What is known of a profile before its counts are added up."""

    format_version: int = 3
    tokenizer: Tokenizer
    tokenizer_version: int = 1
    unicode_version: str
    group_column: str | None
    ngrams: Ngrams | None
    source_files: int
    source_bytes: int
    bad_files: list[BadFile]
    count_tokens: TokenizerFile | None = None
    near_duplicates: float | None = None
    test_sets: SearchedQuestions | None = None

    @property
    def has_current_tokenizer(self) -> bool:
        return self.tokenizer_version == TOKENIZER_VERSIONS[self.tokenizer]

    @property
    def rules(self) -> str:
        """Profiles have comparable words only if this is the same."""
        return f"{self.tokenizer} tokenizer" + (
            "" if self.has_current_tokenizer else f" of version {self.tokenizer_version}"
        )


class ProfileSummary(Origin):
    documents: int
    null_documents: int
    empty_documents: int
    wordless_documents: int
    duplicate_documents: int
    bytes: int
    words: int
    distinct_words: int
    words_seen_once: int
    mean_word_length: float
    distinct_groups: int | None
    lengths: dict[str, Lengths]
    outputs: list[str]
    tokens: int | None = None
    bad_records: int = 0
    near_duplicate_documents: int | None = None
    leaked_documents: int | None = None


@dataclass(frozen=True)
class Profile:
    folder: Location
    summary: ProfileSummary
    manifest: Any = None  #: Only a published profile has one.


def open_profile(path: PathLike) -> Profile:
    """From a profile's folder, a file in it, or a published partition."""
    from tailrace.sdk.datasets import open_dataset

    folder = locate(path)
    if folder.name in (SUMMARY, "words.parquet") and folder.is_file():
        folder = folder.parent
    # A published partition may get a new version while it is read; a version's own folder never changes.
    dataset = open_dataset(folder)
    return profile_in(dataset.folder, dataset.manifest) if dataset else profile_in(folder)


def profile_in(folder: Location, manifest: Any = None) -> Profile:
    summary = ProfileSummary.read(folder / SUMMARY)
    if summary is None:
        raise InputError(
            folder, f"no {SUMMARY} here, so not a profile. Make one with: tailrace words profile"
        )
    return Profile(folder, summary, manifest)
