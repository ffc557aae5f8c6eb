"""Quality and base content by cycle, before and after trimming, in the layout of fastp's JSON report."""

from __future__ import annotations

import json

import numpy as np

from tailrace.genomics.records.batches import (
    FLAG,
    READ2,
    Records,
    byte_at,
    layout,
    uint16_at,
)
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Array, Bytes, Ints
from tailrace.sdk.contract import Json
from tailrace.sdk.kernels import lean_kernel
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import Location

SUFFIX = ".fastp.json"

_FORMAT_VERSION = 1
#: The curves of long reads end here. Their later bases count in one more row, for the totals.
_CYCLES = 1000
_BASES, _QUALITY, _Q20, _Q30, _GC, _N, _READS = range(7)
_STEPS = ("before_filtering", "after_filtering")
_ABSENT = 255
_IS_GC, _IS_N = (np.isin(np.arange(16), codes).astype(np.int64) for codes in ([2, 4], [15]))


class ReadQuality:
    """Counts that add up over chunks, lanes and deliveries."""

    def __init__(self) -> None:
        #: By step, mate, cycle and kind of count.
        self._counts = np.zeros((2, 2, _CYCLES + 1, _READS + 1), np.int64)
        self._trimmed_reads = 0

    @property
    def has_reads(self) -> bool:
        return bool(self._counts.any())

    def add(self, raw: Records, trimmed: Records) -> None:
        before = _counted(raw)
        self._counts += np.stack([before, before if trimmed is raw else _counted(trimmed)])
        self._trimmed_reads += int(np.count_nonzero(trimmed.fields["length"] < raw.fields["length"]))

    def add_file(self, path: Location) -> None:
        """Add what `write` left, if it left anything."""
        if not path.exists():
            return
        try:
            stored = json.loads(path.read_bytes())["tailrace"]
            if stored["format_version"] > _FORMAT_VERSION:
                raise InputError(path, "it is from a later release. Upgrade Tailrace.")
            counts = np.array(json.loads(stored["counts"]), np.int64)
            self._counts[:, :, : counts.shape[2]] += counts
            self._trimmed_reads += stored["trimmed_reads"]
        except (ValueError, KeyError, TypeError, IndexError):
            raise InputError(path, "this report is damaged. Run its partition again.") from None

    def figures(self) -> Json:
        before, after = (_totals(counts.sum(axis=(0, 1))) for counts in self._counts)
        trimmed = self._trimmed_reads / max(before["total_reads"], 1)
        return {"q30_percent": round(100 * after["q30_rate"], 2), "trimmed_percent": round(100 * trimmed, 2)}

    def write(self, path: Location, sample: str) -> None:
        cycles = int(np.flatnonzero(self._counts.any(axis=(0, 1, 3))).max(initial=0)) + 1
        counts = self._counts[:, :, :cycles]
        before, after = (_totals(step.sum(axis=(0, 1))) for step in counts)
        report: Json = {
            "summary": dict(zip(_STEPS, (before, after), strict=True)),
            "filtering_result": {"passed_filter_reads": after["total_reads"]},
            "adapter_cutting": {
                "adapter_trimmed_reads": self._trimmed_reads,
                "adapter_trimmed_bases": before["total_bases"] - after["total_bases"],
            },
            # MultiQC takes the sample's name from here.
            "command": f"Written by Tailrace, in the layout of fastp --report_title {sample}",
        }
        for step, mates in zip(_STEPS, counts, strict=True):
            report |= {f"read{n}_{step}": _curves(rows) for n, rows in enumerate(mates, 1) if rows.any()}
        stored = {"format_version": _FORMAT_VERSION, "trimmed_reads": self._trimmed_reads}
        report["tailrace"] = stored | {"counts": json.dumps(counts.tolist(), separators=(",", ":"))}
        write_bytes(path, json.dumps(report, indent=1).encode(), durable=False)


def _totals(sums: Ints) -> Json:
    bases, q20, q30, gc, reads = (int(sums[kind]) for kind in (_BASES, _Q20, _Q30, _GC, _READS))
    rates = {"q20_rate": q20, "q30_rate": q30, "gc_content": gc}
    totals = {"total_reads": reads, "total_bases": bases, "q20_bases": q20, "q30_bases": q30}
    return totals | {name: round(count / max(bases, 1), 6) for name, count in rates.items()}


def _curves(rows: Ints) -> Json:
    cycles = rows[:_CYCLES][rows[:_CYCLES, _BASES] > 0]
    quality, gc, n = ((cycles[:, kind] / cycles[:, _BASES]).round(4).tolist() for kind in (_QUALITY, _GC, _N))
    curves = {"quality_curves": {"mean": quality}, "content_curves": {"GC": gc, "N": n}}
    return _totals(rows.sum(axis=0)) | {"total_cycles": len(cycles)} | curves


def _counted(batch: Records) -> Ints:
    """By mate, cycle and kind of count."""
    cycles = min(int(batch.fields["length"].max(initial=0)), _CYCLES) + 1
    scores, codes = np.zeros((2, cycles, 256), np.int32), np.zeros((2, cycles, 16), np.int32)
    _tally(batch.data, batch.offsets, scores, codes)
    scores[:, :, 0] += scores[:, :, _ABSENT]
    scores, counts = scores[:, :, :_ABSENT], np.zeros((2, _CYCLES + 1, _READS + 1), np.int64)
    counts[:, :cycles, _BASES], counts[:, :cycles, _QUALITY] = scores.sum(axis=2), scores @ np.arange(_ABSENT)
    counts[:, :cycles, _Q20], counts[:, :cycles, _Q30] = (scores[:, :, low:].sum(axis=2) for low in (20, 30))
    counts[:, :cycles, _GC], counts[:, :cycles, _N] = codes @ _IS_GC, codes @ _IS_N
    counts[:, 0, _READS] = np.bincount(batch.fields["flag"] & READ2 > 0, minlength=2)
    return counts


@lean_kernel
def _tally(data: Bytes, offsets: Ints, scores: Array, codes: Array) -> None:
    last = scores.shape[1] - 1
    for row in range(len(offsets) - 1):
        _, bases, qualities, tags = layout(data, offsets[row])
        mate = int(uint16_at(data, offsets[row] + FLAG) & READ2 != 0)
        for at in range(tags - qualities):
            cycle = min(at, last)
            scores[mate, cycle, data[qualities + at]] += 1
            codes[mate, cycle, byte_at(data, bases + (at >> 1)) >> 4 * (~at & 1) & 15] += 1
