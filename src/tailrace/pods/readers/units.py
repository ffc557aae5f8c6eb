"""The units that a list may use. Inside the package, CPU is in millicores, sizes in MiB, time in seconds."""

from __future__ import annotations

import math
import re

#: Cells that carry their own unit, as Kubernetes writes them: `500m`, `16Gi`.
QUANTITY = "quantity"
DATES = "dates"

_MIB = 2**20
_SUFFIXES = {
    "m": 1e-3,
    "": 1,
    **{letter: 1000**power for power, letter in enumerate("kMGTP", 1)},
    **{f"{letter}i": 1024**power for power, letter in enumerate("KMGTP", 1)},
}
_SIZES = {
    "bytes": 1 / _MIB,
    **{f"{suffix}B": _SUFFIXES[suffix] / _MIB for suffix in ("Ki", "Mi", "Gi", "Ti", "M", "G")},
    QUANTITY: 1 / _MIB,
}

#: For each quantity, what one of each unit is worth.
UNITS: dict[str, dict[str, float]] = {
    "cpu": {"cores": 1000, "millicores": 1, "percent": 10, QUANTITY: 1000},
    "gpus": {"gpus": 1, "percent": 0.01},
    "memory": _SIZES,
    "disk": _SIZES,
    "time": {"seconds": 1, "milliseconds": 1e-3, "microseconds": 1e-6, DATES: 1},
}


def parse_quantity(text: str) -> float:
    """A Kubernetes quantity in cores or bytes, or NaN if it is none."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+)([a-zA-Z]*)", text.strip())
    return float(match[1]) * _SUFFIXES.get(match[2], math.nan) if match else math.nan
