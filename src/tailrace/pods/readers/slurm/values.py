"""Read the values that Slurm's commands print. A ValueError's text completes "'the value' ..."."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tailrace.pods.gpu_types import format_counts, split_slices
from tailrace.pods.readers.node_shapes import MAX_NODES

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d+)?)([KMGTP]?)", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d\d)(?:\.\d+)?")
_TRES_ENTRY = re.compile(r"[a-z][^=\s]*=-?[\d.]+[KMGTP]?", re.IGNORECASE)
# Old releases print the number that stands for the name `gpu`.
_GRES_GPU = re.compile(
    r"(?:PER_NODE:)?(?:gres[/:])?(?:gpu|7696487)(?::(?!\d+K?$)([^:=|]+))?(?::no_consume)?(?:[:=](\d+K?))?"
)
_LONGEST_HOST = 63


class Resources(NamedTuple):
    """A job's totals. Each is NaN where the list of resources does not name it."""

    cpu: float = math.nan
    memory_mib: float = math.nan
    nodes: float = math.nan
    gpus: float = math.nan  #: Whole ones.
    slices: str = ""
    gpu_types: str = ""  #: Joined by `|`. Empty unless every GPU has a type.
    shares_gpu: bool = False  #: Whether it has `gres/shard` or `gres/mps`.


def parse_count(text: str) -> float:
    """`8`, or `2K` for 2,048. Of a range such as `2-4`, the least."""
    match = _AMOUNT.fullmatch(text.partition("-")[0])
    if not match or not (match[2] or float(match[1]).is_integer()):
        raise ValueError("is not a count such as 8")
    return float(round(float(match[1]) * 1024 ** " KMGTP".index(match[2].upper() or " ")))


def parse_mib(text: str) -> float:
    """Slurm's sizes are binary, and in MiB if they have no unit."""
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError("is not a size such as 64G or 4000Mc")
    return float(match[1]) * 1024.0 ** ("KMGTP".index(match[2].upper() or "M") - 1)


def parse_requested_memory(text: str) -> tuple[float, bool, bool]:
    """`ReqMem` in MiB, whether that is for each core, and whether it is for each node."""
    if text.endswith("?"):  # What sacct prints for a request that it cannot work out.
        return math.nan, False, False
    return parse_mib(text.rstrip("cn")), text.endswith("c"), text.endswith("n")


def parse_duration(text: str) -> float:
    """Seconds, from `1-02:03:04`, `02:03:04`, `03:04` or a plain number. NaN for words such as `INVALID`."""
    if match := _DURATION.fullmatch(text):
        return float(
            sum(int(n or 0) * unit for n, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
        )
    return float(text) if re.fullmatch(r"\d+(\.\d*)?", text) else math.nan


def parse_tres(text: str) -> Resources:
    """Read `cpu=32,gres/gpu:a100=8,gres/gpu=8,mem=64G,node=2`. The typed count repeats the untyped one."""
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    if not all(map(_TRES_ENTRY.fullmatch, entries)):
        raise ValueError("is not a list of resources such as cpu=8,gres/gpu=1,mem=32G,node=1")
    values = dict(entry.split("=") for entry in entries)
    typed = {
        key[9:].lower(): int(parse_count(count))
        for key, count in values.items()
        if key.startswith("gres/gpu:")
    }
    _, slices = split_slices(typed)
    gpus = max(parse_count(values.get("gres/gpu", "0")), sum(typed.values()))
    return Resources(
        cpu=parse_count(values["cpu"]) if "cpu" in values else math.nan,
        memory_mib=parse_mib(values["mem"]) if "mem" in values else math.nan,
        nodes=parse_count(values["node"]) if "node" in values else math.nan,
        gpus=gpus - sum(slices.values()) if typed or "gres/gpu" in values else math.nan,
        slices=format_counts(slices),
        gpu_types="|".join(filter(typed.get, typed)) if sum(typed.values()) == gpus else "",
        shares_gpu=any(key.startswith(("gres/shard", "gres/mps")) for key in values),
    )


def parse_gres(text: str) -> dict[str, int]:
    """The GPUs of each type in `gpu:a100:4(S:0-1),mps:400`. Those with no type are under the empty name."""
    gpus: dict[str, int] = {}
    for entry in re.sub(r"\([^()]*\)", "", text).split(","):
        if match := _GRES_GPU.fullmatch(entry.strip()):
            gpu_type = (match[1] or "").lower()  # As Slurm's accounting spells it.
            gpus[gpu_type] = gpus.get(gpu_type, 0) + int(parse_count(match[2] or "1"))
        elif re.search(r"\bgpu\b", entry):
            raise ValueError("is not a list of generic resources such as gpu:a100:4")
    return {gpu_type: count for gpu_type, count in gpus.items() if count}


def expand_hosts(text: str) -> Iterator[str]:
    """The names in `gpu[01-03,07],cpu1`."""
    if not re.fullmatch(r"(?:[-\w.,]|\[\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*\])+", text, re.ASCII):
        raise ValueError("is not a list of nodes such as gpu[01-04]")
    room_left = MAX_NODES
    for host in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        # Before the ranges are spelled out, since a million long names would not fit in memory.
        if len(re.sub(r"\[(\d+)[^\]]*\]", r"\1", host)) > _LONGEST_HOST or re.search(r"\d{64}", host):
            raise ValueError(f"has a name of over {_LONGEST_HOST} characters, the limit for a node")
        choices, room = [], room_left
        for position, part in enumerate(re.split(r"\[(.*?)\]", host)):
            choices.append(_numbers(part, room) if position % 2 else [part])
            room //= len(choices[-1])
        room_left -= math.prod(map(len, choices))
        yield from map("".join, itertools.product(*choices))


def _numbers(ranges: str, most: int) -> list[str]:
    numbers: list[str] = []
    for first, _, last in (piece.partition("-") for piece in ranges.split(",")):
        if not 0 <= int(last or first) - int(first) < most - len(numbers):
            raise ValueError(f"has a range that runs backwards, or names over {MAX_NODES:,} nodes")
        numbers += (str(number).zfill(len(first)) for number in range(int(first), int(last or first) + 1))
    return numbers
