"""Divide an unsplit export into train, val and test, by whole trace."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tailrace.sdk.arrays import Array, last_by, lowest_by, records
from tailrace.traces.ids.vocabulary import USAGE
from tailrace.traces.layout import NORMAL, TRAIN, UNSPLIT
from tailrace.traces.options import TraceOptions
from tailrace.traces.spans import FAILED, MERGED_AWAY, number_traces, trace_hash

#: The cut times are exact up to this many traces, and come from a sample of this size beyond.
SAMPLE_TRACES = 100_000
SAMPLED = np.dtype([("hash", "i8"), ("start", "i8"), ("is_normal", "?")])

_FIRST_RANK, _LAST_RANK = -(2**63), 2**63 - 1
_HASH_RANKS = 2**62


@dataclass(frozen=True)
class Splitter:
    """Traces are ranked by start or by hash. `cuts` are the last ranks of train and of val."""

    options: TraceOptions
    cuts: Sequence[int]
    fills_test: bool = True  #: False where the test stores are kept for a day to score.

    @classmethod
    def fit(cls, options: TraceOptions, sample: Array, *, fills_test: bool = True) -> Splitter:
        test_share = options.test_share if fills_test else 0
        shares = [round(share, 9) for share in (1 - options.val_share - test_share, 1 - test_share)]
        starts = np.sort(sample["start"][sample["is_normal"]]).tolist()

        def cut(share: float) -> int:
            if share <= 0 or not starts:
                return _FIRST_RANK
            if share == 1:  # A store with no share gets nothing, not even what is later than the sample.
                return _LAST_RANK - 1
            if options.split_by == "hash":
                return int(share * _HASH_RANKS) - 1
            return int(starts[max(math.ceil(round(share * len(starts), 6)), 1) - 1])

        return cls(options, [cut(shares[0]), cut(shares[1]) if fills_test else _LAST_RANK - 1], fills_test)

    @property
    def only_tests(self) -> bool:
        """All goes to test, because the options say so or because no trace is normal."""
        return self.cuts[-1] == _FIRST_RANK

    def split(self, spans: Array, trace_starts: Array) -> Array:
        return np.searchsorted(self.cuts, _ranks(self.options, spans, trace_starts))


def _ranks(options: TraceOptions, spans: Array, starts: Array) -> Array:
    # Not the hash with seed 0, which picks the shard and the sample.
    return starts if options.split_by == "time" else trace_hash(spans, ~options.seed) % _HASH_RANKS


def survey_names(options: TraceOptions, spans: Array, name_count: int) -> tuple[Array, Array]:
    """The USAGE of each name, and the traces as SAMPLED, for some spans of one split.

    A span is for training if its rank is at most the first cut. So the training spans' names are known
    before any trace has been put together.
    """
    is_counted = ~spans["is_database"] & (spans["flags"] & MERGED_AWAY == 0)
    split, sample = spans["split"][0], np.zeros(0, SAMPLED)
    ranks = np.full(len(spans), _FIRST_RANK if split == TRAIN else _LAST_RANK)
    if split == UNSPLIT:
        ranks[is_counted], sample = _rank_traces(
            options, spans if is_counted.all() else spans.compress(is_counted)
        )
    codes = spans["name"][is_counted]
    usage = records(
        USAGE,
        name_count,
        spans=np.bincount(codes, minlength=name_count),
        position=lowest_by(codes, spans["position"][is_counted], name_count),
        rank=lowest_by(codes, ranks[is_counted], name_count),
    )
    return usage, sample


def _rank_traces(options: TraceOptions, spans: Array) -> tuple[Array, Array]:
    traces, count = number_traces(spans)
    starts, is_normal = lowest_by(traces, spans["start"], count), spans["label"] == NORMAL
    examples = spans.take(last_by(traces, count))
    is_odd = ~is_normal | ((spans["flags"] & FAILED != 0) & (options.failed_traces == "drop"))
    sample = records(SAMPLED, count, hash=trace_hash(examples), start=starts, is_normal=True)
    sample["is_normal"][traces[is_odd]] = False
    ranks = np.where(is_normal, _ranks(options, examples, starts)[traces], _LAST_RANK)
    return ranks, sample


def join_samples(samples: Sequence[Array]) -> Array:
    """The traces with the lowest hashes, with their starts: the same however the spans were divided."""
    joined = np.concatenate(samples)
    hashes, traces = np.unique(joined["hash"], return_inverse=True)
    starts = lowest_by(traces, joined["start"], len(hashes))
    is_normal = lowest_by(traces, joined["is_normal"], len(hashes))
    return records(SAMPLED, len(hashes), hash=hashes, start=starts, is_normal=is_normal)[:SAMPLE_TRACES]
