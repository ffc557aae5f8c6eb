"""One run of a simulation: a policy, a cluster and a seed, with results in a replay's tables."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tailrace import __version__
from tailrace.pods.batches.columns import JOB_LABEL, LABEL, length
from tailrace.pods.options import POLICIES, PodsOptions
from tailrace.pods.replaying.results import SCHEMA, Description, Results
from tailrace.pods.simulating import queueing
from tailrace.pods.simulating.model import Arrivals, Model, of_each_pod
from tailrace.pods.simulating.own_policy import ScoringFunction, scored_by
from tailrace.pods.simulating.state import OWN_POLICY
from tailrace.sdk.arrays import NONE, Array

_OUTCOMES = ("never_placed", "running", "finished")


@dataclass(frozen=True)
class Run:
    model: Model
    options: PodsOptions
    seed: int
    arrivals: Arrivals
    starts: Array  #: Of each pod, or NaN.
    nodes: Array  #: Each pod's row in the model's nodes, or NONE.

    @classmethod
    def simulate(cls, model: Model, policy: str | ScoringFunction, seed: int, options: PodsOptions) -> Run:
        arrivals = model.arrivals_up_to(options.load, seed) if options.load else model.timed_arrivals
        # Under a load nothing leaves, so a job that is skipped once never starts.
        rule = "skip" if options.load else options.queueing
        sim, order = model.simulation(
            arrivals, POLICIES.index(policy) if isinstance(policy, str) else OWN_POLICY, seed
        )
        if isinstance(policy, str):
            starts = queueing.run(sim, rule)
        else:
            with scored_by(policy, sim, model, order) as calling:
                starts = queueing.run(calling, rule)
        nodes = np.where(sim.pod_nodes == NONE, NONE, order[sim.pod_nodes])
        return cls(model, options, seed, arrivals, of_each_pod(arrivals, starts), nodes)

    @property
    def _gpus(self) -> Array:
        return self.model.pods["gpu_demand"][self.arrivals.rows] / 1000

    @property
    def allocated_percent(self) -> float:
        """At the end, when only the pods that never leave are there."""
        stays = (self.nodes != NONE) & np.isinf(of_each_pod(self.arrivals, self.arrivals.jobs["running"]))
        return round(float(100 * self._gpus[stays].sum() / (self.model.gpus or 1)), 4)

    def allocation_at(self, loads: Array) -> Array:
        """The percent of GPUs allocated, once the pods so far have requested each of these percents."""
        percents = np.append(0, 100 * self._gpus / self.model.gpus)
        allocated = np.cumsum(percents * np.append(False, self.nodes != NONE))
        return allocated[np.searchsorted(percents.cumsum(), loads + 1e-9, "right") - 1].round(4)

    def results(self, policy: str, list_name: str) -> Results:
        model, pods = self.model, self._pods_table()
        description = Description(
            tailrace_version=__version__,
            folder=list_name,
            server="",
            schedulers=[policy],
            options={"speedup": 1, "seed": self.seed} | self.options.model_dump(include={"load", "queueing"}),
            is_complete=True,
            is_simulated=True,
            nodes=length(model.nodes),
            gpus=model.gpus,
            warnings=[],
        )
        node_gpus = dict(zip(model.nodes["name"].to_pylist(), model.nodes["gpus"].tolist(), strict=True))
        return Results.measure(description, pods, node_gpus)

    def _pods_table(self) -> pa.Table:
        pods, rows, is_placed = self.model.pods, self.arrivals.rows, self.nodes != NONE
        arrival, running = (
            of_each_pod(self.arrivals, self.arrivals.jobs[name]) for name in ("arrival", "running")
        )
        running = np.where(np.isinf(running), np.nan, running)
        times = {"arrival": arrival, "created": arrival, "start": self.starts, "wait": self.starts - arrival}
        times |= {"running": running, "end": self.starts + running}
        names = {
            "name": pods["name"].take(rows),
            "job": pods[LABEL + JOB_LABEL if "worker" in pods else "name"].take(rows),
        }
        if self.options.load:
            names = {column: _with_copy_numbers(values, rows) for column, values in names.items()}
        columns = names | {
            "namespace": pa.repeat(self.options.namespace, len(rows)),
            "gpus": pa.array(self._gpus),
            "outcome": pa.array(_OUTCOMES).take(is_placed * (1 + np.isfinite(running))),
            "node": self.model.nodes["name"].take(pa.array(self.nodes, mask=~is_placed)),
            "was_refused": pa.array(~(self.starts <= arrival)),
            "reason": pc.if_else(is_placed, None, "The cluster had no room for its job."),
            **{f"{name}_seconds": pa.array(time.round(6), from_pandas=True) for name, time in times.items()},
        }
        return pa.table([columns.get(f.name, pa.nulls(len(rows), f.type)) for f in SCHEMA], schema=SCHEMA)


def _with_copy_numbers(names: pa.Array, rows: Array) -> pa.Array:
    seen: Counter[int] = Counter()
    suffixes = []
    for row in rows.tolist():
        suffixes.append(f"-copy-{seen[row]}" if seen[row] else "")
        seen[row] += 1
    return pc.binary_join_element_wise(names, pa.array(suffixes, pa.string()), "")
