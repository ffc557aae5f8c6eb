"""Read the `cluster` option: so many nodes of such a shape."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tailrace.pods.manifests import rules
from tailrace.sdk.errors import shown
from tailrace.sdk.options import unknown_key
from tailrace.sdk.resources import parse_size

MAX_NODES = 1_000_000
MAX_GPUS = 1024

_KEYS = ("gpus", "cpu", "memory", "model")
_EXAMPLE = "Write each shape as `16x gpus=8 cpu=96 memory=768G model=a100`, with commas between shapes"


@dataclass(frozen=True)
class NodeShape:
    count: int
    cores: int
    memory_mib: int | None
    gpus: int
    model: str


def parse_shapes(descriptions: list[str]) -> list[NodeShape]:
    shapes = list(map(_parse_shape, descriptions))
    if sum(shape.count for shape in shapes) > MAX_NODES:
        raise ValueError(f"a cluster may have at most {MAX_NODES:,} nodes")
    if len({shape.memory_mib is None for shape in shapes}) > 1:
        raise ValueError("give the memory of every shape, or of none")
    return shapes


def split_cluster(text: str) -> tuple[bool, list[str]]:
    """Whether an entry of `other_clusters` adds to the list's own nodes, and its shapes."""
    is_addition = text.lstrip().startswith("+")
    return is_addition, re.split("[+,]", text.lstrip().removeprefix("+"))


def _parse_shape(text: str) -> NodeShape:
    match = re.fullmatch(r"\s*([1-9]\d{0,8})\s*[x×]((?:\s*\w+=\S+\s)+)\s*", text + " ", re.ASCII)
    if not match:
        raise ValueError(f"{shown(text)} is not a number of nodes and their shape. {_EXAMPLE}")
    values: dict[str, str] = {}
    for key, _, value in (pair.partition("=") for pair in match[2].split()):
        if key not in _KEYS:
            raise ValueError(unknown_key(key, _KEYS))
        if key in values:
            raise ValueError(f"{shown(text)} gives {key} twice. {_EXAMPLE}")
        values[key] = value
    if "cpu" not in values:
        raise ValueError(f"{shown(text)} does not say how many cores a node has. {_EXAMPLE}")
    memory = parse_size(values["memory"]) >> 20 if "memory" in values else None
    if memory == 0:
        raise ValueError(f"{shown(values['memory'])} is not a node's memory. Write it with its unit: 768G")
    return NodeShape(
        count=int(match[1]),
        cores=_whole_number("cpu", values["cpu"], 1_000_000),
        memory_mib=memory,
        gpus=_whole_number("gpus", values.get("gpus", "0"), MAX_GPUS),
        model=rules.LABEL_VALUE.check(values.get("model", "")),
    )


def _whole_number(key: str, text: str, highest: int) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) > highest:
        raise ValueError(f"{key} is {shown(text)}, and must be a whole number up to {highest:,}")
    return int(text)
