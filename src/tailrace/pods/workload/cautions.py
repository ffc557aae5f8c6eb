"""Warn where the manifests will not do what the list and the options suggest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from tailrace.pods.batches.columns import LABEL, Batch, numbers, select, texts
from tailrace.pods.manifests import rules
from tailrace.pods.options import GPU_MILLI, PodsOptions
from tailrace.pods.readers.tally import Tally
from tailrace.pods.workload.fitting import Fitter
from tailrace.sdk.errors import shown

_EXAMPLES = 3


def _model_specs(pods: Batch) -> list[str]:
    return texts(pods, "gpu_models").unique().drop_null().to_pylist()


class Cautions:
    """Give `add` each batch of a list's pods. Warnings go to the list's tally."""

    def __init__(self, tally: Tally, options: PodsOptions, fitter: Fitter | None) -> None:
        self._tally, self._options, self._fitter = tally, options, fitter
        self.unfit_count = 0
        self._unfit_examples: list[tuple[str, int]] = []
        self._missing_model: str | None = None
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
        specs = _model_specs(pods)
        invalid = (
            model for spec in specs for model in spec.split("|") if not rules.LABEL_VALUE.allows(model)
        )
        self._invalid_model = self._invalid_model or next(invalid, None)
        if self._fitter:
            self._add_unfit(select(pods, self._fitter.fit_no_node(pods)), self._fitter.model_names)

    def _add_unfit(self, pods: Batch, known_models: list[str]) -> None:
        self.unfit_count += len(pods["name"])
        examples = zip(pods["name"][:_EXAMPLES].to_pylist(), pods["line"].tolist(), strict=False)
        self._unfit_examples = [*self._unfit_examples, *examples][:_EXAMPLES]
        specs = _model_specs(pods)
        missing = (spec for spec in specs if set(known_models).isdisjoint(spec.split("|")))
        self._missing_model = self._missing_model or next(missing, None)

    def warnings(self, columns: list[str], node_list: str | None, line_word: str) -> Iterator[str]:
        if self._invalid_model:
            model = shown(self._invalid_model)
            yield f"no node can have the GPU model {model}, which is not a valid label value."
        for key in self._options.labels:
            if LABEL + key in columns:
                yield f"the list has its own values for the label {key}, which the labels option leaves."
        if self._options.gang and "workers" not in columns:
            yield "the list has one pod in each row, so there are no gangs to write."
        if self.unfit_count:
            examples = ", ".join(f"{shown(name)} ({line_word} {line})" for name, line in self._unfit_examples)
            yield f"pods that fit no node of {node_list}: {self.unfit_count:,}, such as {examples}."
        if self._missing_model and self._fitter:
            known = ", ".join(map(shown, self._fitter.model_names[:10])) or "none"
            yield (
                f"no node has the GPU model {shown(self._missing_model)}. The nodes' models are: {known}. "
                "The ignore_models option lets pods run on any."
            )
