"""A user's own policy: a Python function that scores a node for a pod."""

from __future__ import annotations

import ctypes
import math
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from tailrace.sdk import InputError, UsageError, read_text
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import Location

if TYPE_CHECKING:
    from tailrace.pods.simulating.model import Model
    from tailrace.pods.simulating.state import Simulation
    from tailrace.sdk.arrays import Array


class Node(NamedTuple):
    """A node on which the pod fits, as it is before the pod is put there."""

    name: str
    gpu_model: str | None
    cpu_cores: float
    memory_gib: float
    free_cpu_cores: float
    free_memory_gib: float
    free_gpus: tuple[float, ...]  #: The free share of each GPU, from 0 to 1.


class Pod(NamedTuple):
    cpu_cores: float
    memory_gib: float
    gpus: float
    gpu_models: tuple[str, ...]  #: Empty if any model will do.


ScoringFunction = Callable[[Node, Pod], float]


def load_functions(path: Location, names: list[str]) -> dict[str, ScoringFunction]:
    module, source = types.ModuleType("tailrace_policies"), read_text(path)
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(path, f"running it raised {type(error).__name__}: {error}") from error
    for name in names:
        if not callable(getattr(module, name, None)):
            raise InputError(path, f"it has no function {shown(name)}, and no built-in policy has that name.")
    return {name: getattr(module, name) for name in names}


@contextmanager
def scored_by(function: ScoringFunction, sim: Simulation, model: Model, order: Array) -> Iterator[Simulation]:
    """The simulation, calling `function`. An error in it is raised at the end, outside the kernel."""
    from tailrace.pods.batches.columns import select, texts

    nodes = select(model.nodes, order)
    labels = (texts(nodes, name).to_pylist() for name in ("name", "gpu_model"))
    fixed = list(zip(*labels, (nodes["cpu"] / 1000).tolist(), (nodes["memory"] / 1024).tolist(), strict=True))
    pods = [
        Pod(
            cpu / 1000,
            memory / 1024,
            demand / 1000,
            tuple(filter(None, (model.specs[spec] or "").split("|"))),
        )
        for cpu, memory, demand, spec in sim.requests[["cpu", "memory", "demand", "spec"]].tolist()
    ]
    errors: list[BaseException] = []

    def score(number: int, request: int) -> float:
        if errors:
            return 0
        try:
            cpu, memory, _, first, count, *_ = sim.free.nodes.item(number)
            gpus = tuple(milli / 1000 for milli in sim.free.gpus[first : first + count].tolist())
            name, gpu_model, cores, gib = fixed[number]
            points = float(
                function(Node(name, gpu_model, cores, gib, cpu / 1000, memory / 1024, gpus), pods[request])
            )
            if not math.isfinite(points):
                raise ValueError(f"it returned {points}, and a score must be a finite number")
        except BaseException as error:
            errors.append(error)
            return 0
        return points

    callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)(score)
    address = ctypes.cast(callback, ctypes.c_void_p).value or 0
    yield sim._replace(policy=sim.policy._replace(callback=address))
    if errors and isinstance(errors[0], Exception):
        name = getattr(function, "__name__", function)
        raise UsageError(
            f"the policy {name} failed with {type(errors[0]).__name__}: {errors[0]}"
        ) from errors[0]
    if errors:
        raise errors[0]
