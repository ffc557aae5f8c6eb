"""Two-sample tests that give z scores. They count traces, since one trace's spans move together."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tailrace.sdk.arrays import Array

# A few samples say little about their spread, so this many more are assumed, with this variance.
_PRIOR_SAMPLES, _PRIOR_VARIANCE = 4, 0.5
# However many samples there are, two healthy periods differ by about a tenth, through load and caches.
_USUAL_DRIFT = 0.1


def compare_logs(before: Mapping[str, Array], after: Mapping[str, Array]) -> tuple[Array, Array]:
    """The rise in the mean of `log`, and its z score by Student's test."""
    means = [side["log"] / side["count"] for side in (before, after)]
    sizes = before["traces"], after["traces"]
    variances = [
        (
            np.maximum(side["log_squared"] / side["count"] - mean**2, 0) * size
            + _PRIOR_SAMPLES * _PRIOR_VARIANCE
        )
        / (size - 1 + _PRIOR_SAMPLES)
        for side, mean, size in zip((before, after), means, sizes, strict=True)
    ]
    rise = means[1] - means[0]
    t_squared = rise**2 / (variances[0] / sizes[0] + variances[1] / sizes[1] + _USUAL_DRIFT**2)
    freedom = sizes[0] + sizes[1] - 2 + 2 * _PRIOR_SAMPLES
    return rise, np.sqrt(freedom * np.log1p(t_squared / freedom))


def compare_shares(before: Array, before_traces: Array, after: Array, after_traces: Array) -> Array:
    """The z score of the difference between two shares, by the likelihood-ratio test."""
    pooled = (before * before_traces + after * after_traces) / (before_traces + after_traces)
    ratio = before_traces * _divergence(before, pooled) + after_traces * _divergence(after, pooled)
    return np.sqrt(2 * np.maximum(ratio, 0))


def likely_rise(before: Array, before_traces: Array, after: Array, after_traces: Array) -> Array:
    """The rise in a share, made smaller where few traces show it: one of one is not yet "always"."""
    return (after - before) / (1 + 1 / before_traces + 1 / after_traces)


def _divergence(share: Array, expected: Array) -> Array:
    share, expected = (np.clip(values, 1e-12, 1 - 1e-12) for values in (share, expected))
    return share * np.log(share / expected) + (1 - share) * np.log((1 - share) / (1 - expected))
