"""`summary.json`, which says what a profile holds and how it was made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from tailrace.sdk import InputError, write_json
from tailrace.sdk.storage.locations import Location, PathLike, locate
from tailrace.sdk.storage.stored import Part, Stored

SUMMARY = "summary.json"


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


class BadFile(Part):
    name: str
    problem: str


class TokenizerFile(Part):
    name: str
    sha256: str


class Origin(Stored):
    """What is known of a profile before its counts are added up."""

    format_version: int = 2
    tokenizer: Literal["kit", "unicode"]
    unicode_version: str
    group_column: str | None
    ngrams: Ngrams | None
    source_files: int
    source_bytes: int
    bad_files: list[BadFile]
    count_tokens: TokenizerFile | None = None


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

    def write(self, path: Location, *, durable: bool = True) -> None:
        """Format 2 adds tokens and bad records. A profile with neither keeps format 1, which 1.0 can read."""
        values = self.model_dump()
        if not (self.count_tokens or self.bad_records):
            values = self.model_dump(exclude={"count_tokens", "tokens", "bad_records"}) | {
                "format_version": 1
            }
        write_json(path, values, durable=durable)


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
    folder = dataset.folder if dataset else folder
    summary = ProfileSummary.read(folder / SUMMARY)
    if summary is None:
        raise InputError(
            folder, f"no {SUMMARY} here, so not a profile. Make one with: tailrace words profile"
        )
    return Profile(folder, summary, dataset and dataset.manifest)
