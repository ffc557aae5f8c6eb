"""Warnings and doubts, where the manifests will not do what the list and the options suggest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.pods import doubts
from tailrace.pods.batches.columns import LABEL, Batch, distinct_texts, length, numbers, select, texts
from tailrace.pods.manifests import rules
from tailrace.pods.options import GPU_MILLI, PodsOptions
from tailrace.pods.readers.known_layouts import DESCRIBED_NODES, SLURM
from tailrace.pods.readers.lists import CheckedList
from tailrace.pods.readers.names import clusters_of
from tailrace.pods.readers.tally import Tally
from tailrace.pods.workload.fitting import Fitter
from tailrace.pods.workload.matching import allowed_types
from tailrace.sdk.contract import Json
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.errors import shown

_EXAMPLES = 3


def _report(tally: Tally, kind: str, share: float, message: str) -> None:
    if share > doubts.TOLERATED_SHARE:
        tally.doubts.append(Doubt(kind, message))
    elif share:
        tally.warnings.append(message)


def check_slurm_export(jobs: CheckedList, nodes: CheckedList | None) -> None:
    tally = jobs.tally
    if jobs.file.layout.family != SLURM or not len(jobs.rows):
        return
    message = (
        f"jobs that share a GPU through gres/shard or gres/mps, and get no GPU: {tally.gpu_sharers:,}. "
        "Slurm does not record what part of a GPU that is."
    )
    _report(tally, doubts.SHARED_GPUS, tally.gpu_sharers / len(jobs.rows), message)
    if nodes is None:
        return
    gpus = nodes.rows.whole("gpus")["gpus"].sum()
    if gpus and not tally.records_gpus and not tally.gpu_sharers:
        message = (
            f"the nodes have {gpus:,.0f} GPUs, but no job has any. Slurm records them only if slurm.conf has "
            "AccountingStorageTRES=gres/gpu, and the export needs the column AllocTRES."
        )
        tally.doubts.append(Doubt(doubts.UNTRACKED_GPUS, message))
    fewer, more = sorted([clusters_of(jobs.rows), clusters_of(nodes.rows)], key=len)
    if len(more) > 1 and not fewer and nodes.file.layout.family != DESCRIBED_NODES.family:
        message = (
            f"only one of the two lists names its {len(more):,} clusters, so they would be mixed. "
            "Export both with: tailrace pods export-slurm --clusters all"
        )
        tally.doubts.append(Doubt(doubts.MIXED_CLUSTERS, message))


def check_never_placed(tally: Tally, variants: list[Json]) -> None:
    """A simulation's waiting times leave these pods out, so they flatter the variant that has the most."""
    worst = max(variants, key=lambda variant: variant["pods_never_placed"])
    count, total = worst["pods_never_placed"], worst["pods_never_placed"] + worst["pods_placed"]
    message = (
        f"pods that {worst['policy']} never places on {worst['cluster']}, and that have no waiting time: "
        f"{count:,.0f} of {total:,.0f}. Their jobs are too large, or jobs with no end time hold the nodes."
    )
    _report(tally, doubts.UNFIT_PODS, count / total, message)


class UnfitPods:
    """Give `add` each batch of a list's pods, to count those that do not fit on the nodes."""

    def __init__(self, nodes: Batch, columns: list[str]) -> None:
        self._fitter = Fitter(nodes, [name for name in ("cpu", "memory", "disk") if name in columns])
        models = self._fitter.model_names
        self._types = {gpu_type for model in models for gpu_type in model.lower().split("|")}
        self.count, self._pods, self._demand, self._all_demand = 0, 0, 0.0, 0.0
        self._examples: list[tuple[str, int]] = []
        self._missing_model: str | None = None

    def add(self, pods: Batch) -> None:
        unfit = select(pods, self._fitter.fit_no_node(pods))
        self.count, self._pods = self.count + length(unfit), self._pods + length(pods)
        self._demand += unfit["gpu_demand"].sum()
        self._all_demand += pods["gpu_demand"].sum()
        examples = zip(unfit["name"][:_EXAMPLES].to_pylist(), unfit["line"].tolist(), strict=False)
        self._examples = [*self._examples, *examples][:_EXAMPLES]
        specs = distinct_texts(texts(unfit, "gpu_models"))
        missing = (spec for spec in specs if self._types.isdisjoint(allowed_types(spec) or ()))
        self._missing_model = self._missing_model or next(missing, None)

    def report(self, jobs: CheckedList, node_list: str) -> None:
        if not self.count:
            return
        examples = ", ".join(f"{shown(name)} ({jobs.file.line_word} {line})" for name, line in self._examples)
        advice = "Check that the node list has all of the cluster's nodes."
        if self._missing_model:
            known = ", ".join(map(shown, self._fitter.model_names[:10])) or "none"
            advice = (
                f"No node has the GPU model {shown(self._missing_model)}. The nodes' models are: {known}. "
                "The ignore_models option lets pods run on any."
            )
        share = max(self.count / self._pods, self._demand / (self._all_demand or 1))
        message = (
            f"pods that fit no node of {node_list}: {self.count:,} of {self._pods:,}, such as {examples}."
        )
        _report(jobs.tally, doubts.UNFIT_PODS, share, f"{message} {advice}")


class Cautions:
    """Give `add` each batch of a list's pods. Warnings go to the list's tally."""

    def __init__(self, tally: Tally, options: PodsOptions) -> None:
        self._tally, self._options = tally, options
        self._invalid_model: str | None = None

    def add(self, pods: Batch) -> None:
        tally, options = self._tally, self._options
        if options.counts_whole_gpus:
            advice = f"To keep their shares, set gpu_resource to {GPU_MILLI}."
            sharers = (pods["gpus"] > 0) & (pods["gpu_milli"] < 1000)
            tally.count(sharers, f"pods that share a GPU now request a whole one: {{}}. {advice}")
        if options.target == "kwok":
            endless = np.isnan(numbers(pods, "lifetime"))
            tally.count(endless, "pods with no deletion time, which KWOK will never finish: {}.")
        models = (model for spec in distinct_texts(texts(pods, "model_labels")) for model in spec.split("|"))
        invalid = (model for model in models if not rules.LABEL_VALUE.allows(model))
        self._invalid_model = self._invalid_model or next(invalid, None)

    def warnings(self, columns: list[str]) -> Iterator[str]:
        if self._invalid_model:
            model = shown(self._invalid_model)
            yield f"no node can have the GPU model {model}, which is not a valid label value."
        for key in self._options.labels:
            if LABEL + key in columns:
                yield f"the list has its own values for the label {key}, which the labels option leaves."
        if self._options.gang and "workers" not in columns:
            yield "the list has one pod in each row, so there are no gangs to write."
