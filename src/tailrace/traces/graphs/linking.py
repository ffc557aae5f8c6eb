"""Find each span's parent, and the spans that are there twice."""

from __future__ import annotations

import numpy as np

from tailrace.sdk.arrays import NONE, Array, last_by
from tailrace.sdk.arrow import number_pairs


def link_spans(traces: Array, span_ids: Array, parent_ids: Array) -> tuple[Array, Array]:
    """Each distinct span's last row, in the order of the first rows, and its parent among them or NONE."""
    codes, _ = number_pairs(np.tile(traces, 2), np.concatenate([span_ids, parent_ids]))
    own, wanted = np.split(codes, 2)
    last = last_by(own, own.max() + 1)
    return last, np.where((parent_ids[last] != 0) & (wanted[last] < len(last)), wanted[last], NONE)
