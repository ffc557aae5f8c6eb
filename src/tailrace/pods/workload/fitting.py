"""Find the pods that no node could hold, even if it were empty."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_AMOUNTS = ("gpus", "cpu", "memory", "disk")


def fit_no_node(pods: pd.DataFrame, nodes: pd.DataFrame) -> NDArray[np.bool_]:
    amounts = [name for name in _AMOUNTS if name in pods and name in nodes]
    wanted = pods[amounts].to_numpy()
    codes, specs = pd.factorize(pods.get("gpu_models", pd.Series(None, pods.index, str)))
    pins = pods.get("node_ip", pd.Series(None, pods.index, str))
    nodes = nodes.reindex(columns=[*amounts, "gpu_model", "node_ip"])
    unfit, is_pinned = np.ones(len(pods), bool), pins.notna().to_numpy()
    for model, alike in nodes.groupby("gpu_model", dropna=False):
        # The last entry is for code -1: a pod that names no model.
        allowed = np.array([*(model in spec.split("|") for spec in specs), True])[codes]
        free, pinned = (np.flatnonzero(unfit & allowed & mask) for mask in (~is_pinned, is_pinned))
        unfit[free] = False
        unfit[_too_large(wanted, free, alike[amounts].sort_values(amounts, ascending=False).to_numpy())] = (
            True
        )
        if len(pinned):
            own = alike.groupby("node_ip")[amounts].max().reindex(pins.iloc[pinned])
            unfit[pinned] = ~(wanted[pinned] <= own.to_numpy()).all(axis=1)
    return unfit


def _too_large(wanted: Any, rows: Any, offers: Any) -> Any:
    """Those of `rows` that no offer covers. An offer that an earlier one covers need not be tried."""
    while len(offers) and len(rows):
        rows = rows[(wanted[rows] > offers[0]).any(axis=1)]
        offers = offers[(offers > offers[0]).any(axis=1)]
    return rows
