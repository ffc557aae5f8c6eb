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

from benchmarks.generators.traces import shop_spans, write_csv
from tailrace import traces
from tailrace.traces.analysis.scoring import LATENCY_LIMIT, STRUCTURE_LIMIT

CODE_FAULTS = ("return", "exception")


def rank_faults(folder: Path) -> pd.DataFrame:
    """For each fault: its kind, the rank of the right service, and whether it raised an alarm."""
    rows = []
    with (folder / "faults.csv").open(newline="") as file:
        for fault in csv.DictReader(file):
            found = traces.compare(folder / fault["normal"], folder / fault["faulty"])
            ranked = [change.service for change in found.services if change.score]
            rank = ranked.index(fault["service"]) + 1 if fault["service"] in ranked else np.inf
            rows.append({"is_code": fault["fault"] in CODE_FAULTS, "rank": rank, "alarm": found.changed})
    return pd.DataFrame(rows)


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
        if faults:
            print(
                "\n| Faults | Count | Ranked first | Among the first three | Alarms |\n|---|--:|--:|--:|--:|"
            )
            for is_code, group in rank_faults(faults).groupby("is_code"):
                counts = len(group), sum(group["rank"] == 1), sum(group["rank"] <= 3), sum(group["alarm"])
                print(f"| {'Code faults' if is_code else 'Slowdowns'} | {' | '.join(map(str, counts))} |")
            alarms = false_alarms(faults, Path(temporary), 20)
            print(f"| Halves of a normal period | {len(alarms)} | | | {sum(alarms)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
