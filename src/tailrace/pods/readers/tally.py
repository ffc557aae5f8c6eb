"""An account of what became of a list's rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.sdk.doubts import Doubt


@dataclass
class Tally:
    rows: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)
    #: Warnings, each with the count that takes the place of its `{}`.
    counted: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    #: Of a Slurm export: whether any job has a count of GPUs, and how many use gres/shard or gres/mps.
    records_gpus: bool = False
    gpu_sharers: int = 0

    def leave_out(self, mask: Any, reason: str) -> NDArray[np.bool_]:
        """Count the rows of the mask as set aside, and return the mask of the others."""
        if count := int(np.count_nonzero(mask)):
            self.set_aside[reason] += count
        return ~mask

    def count(self, mask: Any, warning: str) -> None:
        self.counted[warning] += int(np.count_nonzero(mask))

    def all_warnings(self) -> list[str]:
        counted = (warning.replace("{}", f"{count:,}") for warning, count in self.counted.items() if count)
        return [*dict.fromkeys(self.warnings), *counted]
