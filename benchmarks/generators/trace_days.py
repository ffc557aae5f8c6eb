"""Whole days of traces, for finding when an incident began."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

DAY_SECONDS = 86_400
FIRST_DAY = pd.Timestamp("2026-01-01", tz="UTC")
# Each service's caller and its own milliseconds. A caller comes before those that it calls.
_CALLS = {"web": (None, 3), "auth": ("web", 4), "cart": ("web", 6), "db": ("cart", 10), "pay": ("web", 30)}


def rhythmic_day(
    day: int, seed: int, traces: int = 5000, incident: tuple[str, str, float, float] | None = None
) -> pd.DataFrame:
    """A normal day in TraceVAE's columns, with a daily rhythm.

    At the peak there is nine times the night's traffic, latency is 2.2 times as high, with more errors.
    The database is three times slower during a backup at 03:00. An `incident` is a service, a fault (`slow`,
    `errors` or `missing`), and the seconds of the day at which it begins and ends.
    """
    rng = np.random.default_rng([day, seed])
    seconds = rng.uniform(0, DAY_SECONDS, 3 * traces)
    load = -np.cos(2 * np.pi * (seconds / DAY_SECONDS - 1 / 8))
    kept = np.flatnonzero(rng.uniform(0, 1.8, len(seconds)) < 1 + 0.8 * load)[:traces]
    seconds, load = seconds[kept], load[kept]
    victim, fault, began, ended = incident or ("", "", 0, 0)
    during = (seconds >= began) & (seconds < ended)
    ids, services = rng.integers(1, 2**62, traces), list(_CALLS)
    took, offset, is_called = {}, {"web": np.zeros(traces)}, {"pay": rng.random(traces) < 0.3 + 0.15 * load}
    for service, (_, own) in _CALLS.items():
        took[service] = own * np.exp(rng.normal(0.4 * load, 0.35))
        took[service] *= np.where((service == "db") & (np.abs(seconds - 3.25 * 3600) < 900), 3, 1)
        took[service] *= np.where(during & (service == victim) & (fault == "slow"), 10, 1)
        is_called[service] = is_called.get(service, True) & ~(
            during & (service == victim) & (fault == "missing")
        )
    for service in services[
        :0:-1
    ]:  # A service makes its calls when its own work is done, the last one first.
        caller = _CALLS[service][0]
        offset[service] = took[caller].copy()
        took[caller] += took[service] * is_called[service]
    frames = []
    for number, (service, (caller, _)) in enumerate(_CALLS.items(), 1):
        offset[service] += offset[caller] if caller else 0
        rate = np.where(during & (service == victim) & (fault == "errors"), 0.5, 0.002 * (1.5 + load))
        columns = {
            "traceIdHigh": 1,
            "traceIdLow": ids,
            "spanId": number,
            "parentSpanId": services.index(caller) + 1 if caller else 0,
            "startTime": (FIRST_DAY + pd.Timedelta(days=day - 1)).tz_localize(None),
            "nanosecond": (seconds * 1e9 + offset[service] * 1e6).astype(np.int64),
            "duration": took[service],
            "DBhash": 0,
            "status": 500 * (rng.random(traces) < rate),
            "serviceName": service,
            "operationName": "serve",
        }
        frames.append(pd.DataFrame(columns)[is_called[service]])
    return pd.concat(frames, ignore_index=True)


def spread_over(
    minute: Path, target: Path, day: int, slots: list[int], slot_seconds: float, seed: int
) -> Path:
    """Copy a minute of Nezha's traces into each of some slots of a day, with new ids and random starts."""
    spans, rng = pyarrow.csv.read_csv(minute), np.random.default_rng(seed)
    traces = spans["TraceID"].combine_chunks().dictionary_encode().indices.to_numpy()
    starts, count = spans["StartTimeUnixNano"].to_numpy(), traces.max() + 1
    offsets = starts - pd.Series(starts).groupby(traces).transform("min").to_numpy()
    copies = []
    for slot in slots:
        seconds = (day - 1) * DAY_SECONDS + (slot + rng.random(count)) * slot_seconds
        moved = FIRST_DAY.value + (seconds * 1e9).astype(np.int64)[traces] + offsets
        changes = {
            "TraceID": pa.array(rng.bytes(16 * count).hex(" ", 16).split()).take(traces),
            "StartTimeUnixNano": moved,
            "EndTimeUnixNano": pc.add(pc.multiply(spans["Duration"], 1000), pa.array(moved)),
        }
        copies.append(pa.table({name: changes.get(name, spans[name]) for name in spans.column_names}))
    pyarrow.parquet.write_table(pa.concat_tables(copies), target)
    return target
