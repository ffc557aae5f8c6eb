"""Units done and total, counted by the work and read by whoever shows them."""

from __future__ import annotations

import threading


class Meter:
    """A counter that any thread may advance. It does no I/O, so it is cheap to call per block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.label = ""
        self.unit = ""
        self.done = 0
        self.total: int | None = None

    def start(self, total: int | None, unit: str, label: str | None = None) -> None:
        """Begin counting towards `total` (None if unknown) of `unit`, such as "bytes" or "reads"."""
        with self._lock:
            self.done, self.total, self.unit = 0, total, unit
            self.label = self.label if label is None else label

    def advance(self, units: int = 1) -> None:
        with self._lock:
            self.done += int(units)

    def __str__(self) -> str:
        if not self.total:
            return f"{self.done:,} {self.unit}"
        return f"{self.done:,} of {self.total:,} {self.unit} ({self.done / self.total:.0%})"
