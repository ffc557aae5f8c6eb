"""Doubts: findings that a result may be wrong or partial.

In a workspace a doubt holds the version. Elsewhere it is an error. The option `accept` makes it a warning.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tailrace.sdk.errors import TailraceError

ACCEPT_ALL = "all"


@dataclass(frozen=True)
class Doubt:
    """`kind` is short and fixed, such as `unread-files`. `message` gives the figure, and how to fix it."""

    kind: str
    message: str

    def is_accepted(self, accept: Collection[str]) -> bool:
        return self.kind in accept or ACCEPT_ALL in accept

    def __str__(self) -> str:
        return f"{self.message} [{self.kind}]"


class DoubtfulResult(TailraceError):
    """A command or a function with no workspace has doubts, and so has written nothing."""

    def __init__(self, doubts: Sequence[Doubt]) -> None:
        self.doubts = list(doubts)
        kinds = ",".join(dict.fromkeys(doubt.kind for doubt in doubts))
        advice = f"If it is right as it is, run it again with --accept {kinds}"
        super().__init__(
            "\n  ".join(["the result may be wrong, so none is given:", *map(str, doubts), advice])
        )


def require_accepted(doubts: Iterable[Doubt], accept: Collection[str]) -> list[str]:
    """Raise DoubtfulResult unless every doubt is accepted. Return the warnings that stand in for them."""
    doubts = list(dict.fromkeys(doubts))
    if unaccepted := [doubt for doubt in doubts if not doubt.is_accepted(accept)]:
        raise DoubtfulResult(unaccepted)
    return [str(doubt) for doubt in doubts]
