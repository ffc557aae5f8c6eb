"""The threads and memory that this process may really use, control groups included."""

from __future__ import annotations

import ctypes
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
_UNITS = "BKMGT"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def parse_size(text: str | int) -> int:
    """Read a size such as `768M`, `1.5 GiB` or `1000000`. Units are powers of 1024, as in samtools."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*(?:([KMGT])I?)?B?", str(text).strip().upper())
    if not match or (size := int(float(match[1]) * 1024 ** _UNITS.index(match[2] or "B"))) < 1:
        raise ValueError(f"{text!r} is not a size such as 512M or 2G")
    return size


def format_size(size: float) -> str:
    power = min(int(math.log(max(size, 1), 1024)), len(_UNITS) - 1)
    return f"{size / 1024**power:.1f} {_UNITS[power]}iB" if power else f"{size:.0f} B"


def _limits(root: Path, controller: str, name: str) -> Iterator[tuple[Path, list[str]]]:
    """A limit file's words, in this process's control group and each one above it."""
    listing = Path("/proc/self/cgroup")
    lines = listing.read_text().splitlines() if listing.exists() else []
    groups = [g for _, names, g in (line.split(":", 2) for line in lines) if controller in names.split(",")]
    group = Path(groups[0].lstrip("/") if groups else "")
    for folder in (root / controller / part for part in (group, *group.parents)):
        if (folder / name).is_file():
            yield folder, (folder / name).read_text().split()


def available_threads(root: Path = CGROUP_ROOT) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [words for _, words in _limits(root, "", "cpu.max")]
    for folder, words in _limits(root, "cpu", "cpu.cfs_quota_us"):
        quotas.append([words[0], (folder / "cpu.cfs_period_us").read_text()])
    return min([cores, *(math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())])


def available_memory(root: Path = CGROUP_ROOT) -> int:
    limits = [*_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(words[0]) for _, words in limits if words[0].isdigit())])


def default_memory(sharers: int = 1) -> int:
    """A shard's working memory: 2 GiB, or half of its share if less, to leave room for libraries."""
    return max(64 << 20, min(2 << 30, available_memory() // sharers // 2))


def release_freed_memory() -> None:
    """Have glibc give back what has been freed, which Python's small objects could not reuse."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def keep_freed_memory() -> None:
    """Have glibc reuse buffers of a few MiB, where it would give each back and ask the system for a new one.

    That saves a twentieth of a sort's time. It holds for the whole process, so only commands call it.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
