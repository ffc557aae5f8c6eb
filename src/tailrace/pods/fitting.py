"""Find the pods that no node could hold, even if it were empty."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_AMOUNTS = ("gpus", "cpu", "memory", "disk")


def fit_no_node(pods: pd.DataFrame, nodes: pd.DataFrame) -> NDArray[np.bool_]:
    amounts = [name for name in _AMOUNTS if name in pods and name in nodes]
    wanted = pods[amounts].to_numpy()
    codes, specs = pd.factorize(pods.get("gpu_models", pd.Series(None, pods.index, str)))
    kinds = nodes.reindex(columns=[*amounts, "gpu_model"]).drop_duplicates()
    homeless = np.arange(len(pods))
    for model, alike in kinds.groupby("gpu_model", dropna=False):
        # The last entry is for code -1: a pod that names no model.
        allowed = np.array([*(model in spec.split("|") for spec in specs), True])
        trying, homeless = homeless[allowed[codes[homeless]]], homeless[~allowed[codes[homeless]]]
        for offered in alike[amounts].sort_values(amounts, ascending=False).to_numpy():
            trying = trying[(wanted[trying] > offered).any(axis=1)]
        homeless = np.concatenate([homeless, trying])
    unfit = np.zeros(len(pods), bool)
    unfit[homeless] = True
    if "node_ip" in pods:
        unfit = np.where(pods["node_ip"].notna(), unfit | ~_fit_their_own(pods, nodes, amounts), unfit)
    return unfit


def _fit_their_own(pods: pd.DataFrame, nodes: pd.DataFrame, amounts: list[str]) -> NDArray[np.bool_]:
    if "node_ip" not in nodes:
        return np.zeros(len(pods), bool)
    own = nodes.groupby("node_ip")[amounts].max().reindex(pods["node_ip"])
    return np.asarray((pods[amounts].to_numpy() <= own.to_numpy()).all(axis=1))
