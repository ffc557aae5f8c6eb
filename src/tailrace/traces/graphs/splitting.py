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
from tailrace.traces.spans import MERGED_AWAY, number_traces, trace_hash

#: The cut times are exact up to this many traces, and come from a sample of this size beyond.
SAMPLE_TRACES = 100_000
SAMPLED = np.dtype([("hash", "i8"), ("start", "i8")])

_FIRST_RANK, _LAST_RANK = -(2**63), 2**63 - 1
_HASH_RANKS = 2**62


@dataclass(frozen=True)
class Splitter:
    """Traces are ranked by start or by hash. `cuts` are the last ranks of train and of val."""

    options: TraceOptions
    cuts: Sequence[int]

    @classmethod
    def fit(cls, options: TraceOptions, sample: Array) -> Splitter:
        shares = 1 - options.val_share - options.test_share, 1 - options.test_share
        if options.split_by == "hash":
            return cls(options, [int(round(share, 9) * _HASH_RANKS) - 1 for share in shares])
        starts = [_FIRST_RANK, *np.sort(sample["start"]).tolist()]
        return cls(options, [starts[math.ceil(round(share * len(sample), 6))] for share in shares])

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
    sample = records(SAMPLED, count, hash=trace_hash(examples), start=starts)
    ranks = np.where(is_normal, _ranks(options, examples, starts)[traces], _LAST_RANK)
    return ranks, sample.compress(examples["label"] == NORMAL)


def join_samples(samples: Sequence[Array]) -> Array:
    """The traces with the lowest hashes, with their starts: the same however the spans were divided."""
    joined = np.concatenate(samples)
    hashes, traces = np.unique(joined["hash"], return_inverse=True)
    starts = lowest_by(traces, joined["start"], len(hashes))
    return records(SAMPLED, len(hashes), hash=hashes, start=starts)[:SAMPLE_TRACES]
