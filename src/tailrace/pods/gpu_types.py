"""Types of GPU, among which are MIG slices, and counts of them as text: `a100=3|a100_1g.5gb=7`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache

MIG_RESOURCE = "nvidia.com/mig-"
#: Counts one type of whole GPU, where some node has several types.
TYPE_RESOURCE = "tailrace/gpu-"

_SLICE = re.compile(r"(?<!\d)(?:([1-7])c[._-]?)?([1-7])g[._-]?(\d{1,3})gb")
#: Most cards have seven parts. The A30 and the RTX PRO 6000 have four.
_FOUR_PARTS = re.compile(r"a30(?!\d)|rtx|1g\D?6gb|2g\D?12gb|4g\D?24gb|2g\D?48gb|4g\D?96gb")


def slice_resource(gpu_type: str) -> str | None:
    """The resource under which NVIDIA's device plugin offers this MIG slice. None for a whole GPU."""
    match = _SLICE.search(gpu_type.lower())
    if not match:
        return None
    return MIG_RESOURCE + (f"{match[1]}c." if match[1] else "") + f"{match[2]}g.{match[3]}gb"


@cache
def share_of_card(gpu_type: str) -> Fraction:
    match = _SLICE.search(gpu_type.lower())
    if not match:
        return Fraction(1)
    return Fraction(int(match[1] or match[2]), 4 if _FOUR_PARTS.search(gpu_type.lower()) else 7)


def cards(counts: Mapping[str, float]) -> float:
    return float(sum(share_of_card(gpu_type) * Fraction(count) for gpu_type, count in counts.items()))


def split_slices(counts: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The whole GPUs, and the slices."""
    slices = {gpu_type: count for gpu_type, count in counts.items() if slice_resource(gpu_type)}
    return {gpu_type: count for gpu_type, count in counts.items() if gpu_type not in slices}, slices


def format_counts(counts: Mapping[str, int]) -> str:
    return "|".join(f"{name}={count}" for name, count in counts.items() if count)


def parse_counts(text: str | None) -> dict[str, int]:
    pairs = (entry.rpartition("=") for entry in (text or "").split("|") if entry)
    return {name: int(count) for name, _, count in pairs}
