"""What the servers' replies among the inputs say about spans that are missing."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class ServerNotes:
    errors: list[str] = field(default_factory=list)  #: The messages of replies that are errors.
    partial: list[str] = field(default_factory=list)  #: Why a reply that has spans lacks others.
    #: For each total that a search reported, the hits in its pages.
    hits: Counter[float] = field(default_factory=Counter)
