"""What `find`, `duplicates` and `shared` return."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Document:
    """Where a document is. `row` starts at 1, and `unit` says what it counts: line, row or record."""

    file: str
    row: int
    unit: str
    excerpt: str


@dataclass(frozen=True)
class Matches:
    documents: list[Document]
    has_more: bool  #: The search stopped at its limit, and at least one more document matches.
    warnings: list[str]


@dataclass(frozen=True)
class Copies:
    """The documents of one profile that have the same text, or nearly."""

    fingerprint: str  #: Of the first.
    count: int
    documents: list[Document]  #: The first few of them.


@dataclass(frozen=True)
class Duplicates:
    groups: list[Copies]  #: The largest first.
    warnings: list[str]


@dataclass(frozen=True)
class SharedText:
    first: Copies
    second: Copies


@dataclass(frozen=True)
class Overlap:
    texts: int  #: The distinct texts that both profiles have.
    first_documents: int  #: The first profile's documents that have one of those texts.
    second_documents: int
    first_share: float  #: Their share of all its documents.
    second_share: float
    listed: list[SharedText]  #: Those with the most copies first.
    warnings: list[str]
