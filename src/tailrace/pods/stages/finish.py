"""After the stages: join files that were written in pieces, add the simulator's configs, and sum up."""

from __future__ import annotations

import shutil
from collections import Counter
from dataclasses import replace

from tailrace.pods.manifests import simulator
from tailrace.pods.options import PodsOptions
from tailrace.sdk import Job, Summary, atomic_write
from tailrace.sdk.contract import Json, Results
from tailrace.sdk.doubts import Doubt
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import COPY_BYTES, open_read

_SHAPING_OPTIONS = {"start", "end", "gpu_models", "qos", "phases", "load", "seed", "speedup"}
#: The reasons to set aside a job that ran. Other rows describe no run, are repeats, or were filtered out.
_LOSSES = ("no_request", "ending_before_their_start")


def checked_lists(results: Results) -> list[Json]:
    outcomes = (outcome for shard in results["check"] for outcome in shard["lists"])
    return sorted(outcomes, key=lambda outcome: outcome["position"])


def finish(job: Job[PodsOptions], results: Results) -> Summary:
    lists = checked_lists(results)
    for outcome in lists:
        for file in outcome["files"]:
            if len(file["pieces"]) > 1:
                _join(job, file)
        if "pods" in outcome["record"] and job.options.target == "simulator":
            for name, text in simulator.configs(
                outcome["record"]["name"], job.options.scheduler_name
            ).items():
                write_bytes(job.output / name, text.encode(), durable=False)
    return _summary(lists, job.options)


def _join(job: Job[PodsOptions], file: Json) -> None:
    with atomic_write(job.output / file["target"], durable=False) as whole:
        for piece in file["pieces"]:
            with open_read(job.work / piece["name"]) as part:
                shutil.copyfileobj(part, whole, COPY_BYTES)


def rows_summary(rows: int, set_aside: Counter[str]) -> Summary:
    on_purpose = [reason for reason in set_aside if reason not in _LOSSES]
    return Summary("rows", rows, rows - set_aside.total(), dict(set_aside), on_purpose=on_purpose)


def _summary(lists: list[Json], options: PodsOptions) -> Summary:
    records = [outcome["record"] for outcome in lists]
    pod_lists = [record for record in records if "pods" in record]
    node_lists = [record for record in records if "nodes" in record]
    set_aside: Counter[str] = Counter()
    for record in records:
        set_aside.update(record.get("set_aside", {}))
    return replace(
        rows_summary(sum(record["rows"] for record in records), set_aside),
        figures={
            "pods": sum(record["pods"] for record in pod_lists),
            "gpus_requested": round(sum(record["requested"]["gpus"] for record in pod_lists), 3),
            "nodes": sum(record["nodes"] for record in node_lists),
            "gpus_in_nodes": round(sum(record["capacity"]["gpus"] for record in node_lists)),
            "pods_that_fit_no_node": sum(record.get("fit_no_node", 0) for record in pod_lists),
        },
        details={
            "target": options.target,
            "shaping": options.model_dump(include=_SHAPING_OPTIONS),
            "pod_lists": pod_lists,
            "node_lists": node_lists,
        },
        warnings=list(dict.fromkeys(warning for outcome in lists for warning in outcome["warnings"])),
        doubts=[Doubt(**doubt) for outcome in lists for doubt in outcome["doubts"]],
        chart_data={outcome["record"]["name"]: outcome["charts"] for outcome in lists if outcome["charts"]},
    )
