"""Read manifests back, for a replay and for the tables of datasets that hold nothing else."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import yaml

from tailrace.pods.manifests.keys import KWOK_STAGE, RUNNING_TIME
from tailrace.pods.readers.units import parse_quantity
from tailrace.sdk import InputError
from tailrace.sdk.contract import Json
from tailrace.sdk.storage.locations import Location
from tailrace.sdk.text import open_utf8

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def read_documents(path: Location) -> Iterator[Json]:
    """Every object in a YAML file. Each has a `kind`, and `metadata` with a name, labels and annotations."""
    with open_utf8(path) as stream:
        try:
            for number, document in enumerate(yaml.load_all(stream, yaml.CSafeLoader), 1):
                if document is not None:
                    yield _completed(path, number, document)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            cause = f"not valid YAML: {getattr(error, 'problem', error)}."
            raise InputError(path, cause, mark and f"line {mark.line + 1}") from None


def _completed(path: Location, number: int, document: Any) -> Json:
    metadata = document.get("metadata") if isinstance(document, dict) else None
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str) or "kind" not in document:
        raise InputError(
            path, "this is not a Kubernetes object with a kind and a name.", f"document {number}"
        )
    for key in ("labels", "annotations"):
        metadata[key] = metadata.get(key) or {}
    return document


def requested(pod: Json, resource: str) -> float:
    """In cores, bytes or pieces, over all containers. As in Kubernetes, a limit stands in for a request."""
    amounts = (container.get("resources") or {} for container in pod["spec"]["containers"])
    cells = ((amount.get("limits", {}) | amount.get("requests", {})).get(resource, 0) for amount in amounts)
    return sum(parse_quantity(str(cell)) for cell in cells)


def offered(node: Json, resource: str) -> float:
    status = node.get("status", {})
    return parse_quantity(str((status.get("allocatable") or status.get("capacity") or {}).get(resource, 0)))


def moment(pod: Json, key: str) -> float:
    """A time annotation in Unix seconds, or NaN if there is none."""
    text = pod["metadata"]["annotations"].get(key)
    if not text:
        return math.nan
    parsed = datetime.fromisoformat(str(text))
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def running_seconds(pod: Json) -> float:
    """The running time that the pod states, or NaN."""
    annotations = pod["metadata"]["annotations"]
    text = annotations.get(RUNNING_TIME) or annotations.get(f"{KWOK_STAGE}/delay")
    if not text:
        return math.nan
    if not re.fullmatch(r"(?:\d+(?:\.\d+)?(?:ms|s|m|h))+", str(text)):
        raise ValueError(f"{text!r} is not a duration such as 90s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))
