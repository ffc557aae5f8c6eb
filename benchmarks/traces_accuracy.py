"""How well `compare` and `score` find what is wrong.

    python -m benchmarks.traces_accuracy [FAULTS]

FAULTS is a folder of Nezha's traces with `faults.csv`, whose columns are normal, faulty, service and fault.
Nezha's authors injected and labelled those faults. The traces for `score` come from our own generator.
"""

import csv
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.generators.trace_days import DAY_SECONDS, FIRST_DAY, rhythmic_day, spread_over
from benchmarks.generators.traces import shop_spans, write_csv
from tailrace import traces
from tailrace.traces.analysis.normal import LATENCY_LIMIT, STRUCTURE_LIMIT

CODE_FAULTS = ("return", "exception")


def rank_faults(folder: Path) -> pd.DataFrame:
    """For each fault: its kind, the rank of the right service, any alarm, and whether a cause is named."""
    rows = []
    with (folder / "faults.csv").open(newline="") as file:
        for fault in csv.DictReader(file):
            found = traces.compare(folder / fault["normal"], folder / fault["faulty"])
            ranked = [change.service for change in found.services if change.score]
            rank = ranked.index(fault["service"]) + 1 if fault["service"] in ranked else np.inf
            verdict = {"rank": rank, "alarm": found.changed, "named": found.cause is not None}
            rows.append(fault | {"is_code": fault["fault"] in CODE_FAULTS} | verdict)
    return pd.DataFrame(rows)


def find_in_days(
    folder: Path, faults: pd.DataFrame, scratch: Path, slot_seconds: float = 864
) -> pd.DataFrame:
    """Set each fault's minute in one of a day's 100 slots, and its normal minute in the others."""
    rows, slot = [], 61
    began = FIRST_DAY + pd.Timedelta(seconds=DAY_SECONDS + slot * slot_seconds)
    for normal, group in faults.groupby("normal"):
        others = [number for number in range(100) if number != slot]
        options = traces.TraceOptions(max_nodes=1000, accept=["all"])
        spread_over(folder / normal, scratch / "before.parquet", 1, list(range(100)), slot_seconds, 1)
        traces.preprocess(scratch / "before.parquet", scratch / "before", options)
        rest = spread_over(folder / normal, scratch / "rest.parquet", 2, others, slot_seconds, 2)
        for fault in group.itertuples():
            faulty = spread_over(folder / fault.faulty, scratch / "fault.parquet", 2, [slot], slot_seconds, 3)
            found = traces.compare(scratch / "before", [rest, faulty])
            is_right = found.changed and found.services[0].service == fault.service
            late = (pd.Timestamp(found.began) - began).total_seconds() if found.began else np.nan
            rows.append({"faulty": fault.faulty, "is_right": is_right, "seconds_late": late})
    return pd.DataFrame(rows)


def alarms_on_rhythmic_days(scratch: Path, count: int) -> list[bool]:
    """Each generated normal day against the one before it."""
    alarms = []
    for day in range(1, count + 2):
        rhythmic_day(day, seed=0).to_parquet(scratch / f"{day % 2}.parquet")
        if day > 1:
            alarms.append(traces.compare(*(scratch / f"{n % 2}.parquet" for n in (day - 1, day))).changed)
    return alarms


def halves_of(period: Path, splits: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The period's earlier and later traces, and then random halves."""
    spans = pyarrow.csv.read_csv(period).to_pandas()
    starts = spans.groupby("TraceID")["StartTimeUnixNano"].min()
    for seed in range(splits):
        first = starts.sample(frac=0.5, random_state=seed) if seed else starts[starts < starts.median()]
        is_first = spans["TraceID"].isin(first.index)
        yield spans[is_first], spans[~is_first]


def false_alarms(folder: Path, scratch: Path, splits: int) -> list[bool]:
    alarms = []
    for period in sorted(folder.glob("*-normal.csv*")):
        for halves in halves_of(period, splits):
            for name, spans in zip("ab", halves, strict=True):
                spans.to_parquet(scratch / f"{name}.parquet")
            alarms.append(traces.compare(scratch / "a.parquet", scratch / "b.parquet").changed)
    return alarms


def score_generated(scratch: Path, count: int) -> dict[str, tuple[float, float]]:
    """Precision and recall for each kind of anomaly, at the limits from which a trace counts as unusual."""
    write_csv(scratch / "normal.csv", shop_spans(count, 1, seed=101, anomalies=0))
    day = shop_spans(count, 1, seed=102)
    write_csv(scratch / "day.csv", day)
    traces.score(scratch / "normal.csv", scratch / "day.csv", scratch / "scores")
    labels = day.drop_duplicates("traceIdLow")
    labels.index = [f"{row.traceIdHigh:016x}{row.traceIdLow:016x}" for row in labels.itertuples()]
    scores = pd.read_parquet(scratch / "scores/scores.parquet").join(labels, on="trace_id")
    structure, latency = scores["graphStructureLabel"] > 0, scores["graphLatencyLabel"] > 0
    pairs = {
        "structure": (scores["structure_score"] >= STRUCTURE_LIMIT, structure),
        "latency": (scores["latency_score"] >= LATENCY_LIMIT, latency),
        "either": (scores["severity"] >= 1, structure | latency),
    }
    return {kind: (truth[found].mean(), found[truth].mean()) for kind, (found, truth) in pairs.items()}


def main(faults: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        print("| Generated anomaly | Precision | Recall |\n|---|--:|--:|")
        for kind, (precision, recall) in score_generated(Path(temporary), 5000).items():
            print(f"| {kind} | {precision:.2f} | {recall:.2f} |")
        alarms = alarms_on_rhythmic_days(Path(temporary), 100)
        print(f"\n{sum(alarms)} of {len(alarms)} generated normal days raised an alarm.")
        if faults:
            print_real_faults(faults, Path(temporary))


def print_real_faults(folder: Path, scratch: Path) -> None:
    print(
        "\n| Faults | Count | First | Among three | Alarms | Cause named | Named wrongly |\n|---"
        + "|--:" * 6
        + "|"
    )
    ranked = rank_faults(folder)
    for is_code, group in ranked.groupby("is_code"):
        is_first, named = group["rank"] == 1, group["named"]
        counts = (
            len(group),
            *map(sum, (is_first, group["rank"] <= 3, group["alarm"], named, named & ~is_first)),
        )
        print(f"| {'Code faults' if is_code else 'Slowdowns'} | {' | '.join(map(str, counts))} |")
    alarms = false_alarms(folder, scratch, 20)
    print(f"| Halves of a normal period | {len(alarms)} | | | {sum(alarms)} | | |")
    days = find_in_days(folder, ranked.query("not is_code and alarm and rank == 1"), scratch)
    timely = days["is_right"] & (days["seconds_late"].abs() <= 120)
    print(
        f"\nAs 1 % of a day, {sum(days['is_right'])} of {len(days)} slowdowns were found, {sum(timely)} "
        "within 2 min."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
