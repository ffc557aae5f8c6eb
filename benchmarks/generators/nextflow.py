"""The log that Nextflow would leave of a made-up workflow."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from benchmarks.generators.progress import COMPLETE, FAILED, RUNNING, START, TRIES, Workflow, log_lines

SESSION = "0a1b2c3d-0000-4000-8000-000000000001"


def record(time: float, message: str, level: str = "DEBUG", logger: str = "nextflow.Session") -> str:
    return (
        f"{datetime.fromtimestamp(time):%b-%d %H:%M:%S.%f}"[:-3]
        + f" [main] {level:<5} {logger} - {message}\n"
    )


def _oldest_first(workflow: Workflow) -> Workflow:
    """The model starts the last ready job. Nextflow starts the one that has waited longest."""
    depths: list[int] = []
    for node in workflow.nodes:
        depths.append(1 + max((depths[parent] for parent in node.parents), default=0))
    order = sorted(range(len(depths)), key=lambda number: (depths[number], number), reverse=True)
    place = {number: position for position, number in enumerate(order)}
    nodes = [workflow.nodes[number] for number in order]
    return replace(workflow, nodes=[replace(n, parents=[place[p] for p in n.parents]) for n in nodes])


def nextflow_log(
    workflow: Workflow,
    start: float = START,
    *,
    cached: Collection[str] = (),
    ignored: Collection[str] = (),
    work: str = "/lab/flow/work",
    process: str = "4242@login1",
) -> Iterator[str]:
    """Whole records. `cached` and `ignored` name the processes whose tasks, or whose errors, are so."""
    yield record(
        start, "$> nextflow run main.nf" + (" -resume" if cached else ""), logger="nextflow.cli.Launcher"
    )
    yield record(start, f"Session UUID: {SESSION}")
    yield record(start, f"\n  Version: 25.04.6 build 5954\n  Process: {process} [192.0.2.1]")
    for name in dict.fromkeys(node.category for node in workflow.nodes):
        yield record(start, f"Starting process > {name}")
    quick = [replace(n, seconds=0, failures=0) if n.category in cached else n for n in workflow.nodes]
    workflow = _oldest_first(replace(workflow, nodes=quick))
    nodes, tries, counts, now, running = workflow.nodes, Counter(), Counter(), start, 0
    for line in log_lines(workflow, verbose=False, files=False, start=start):
        if line.startswith("#"):
            continue
        microseconds, number, state = map(int, line.split()[:3])
        now, node = microseconds / 1e6, nodes[number]
        tries[number] += state == RUNNING
        digest = hashlib.sha256(f"{number} {tries[number]}".encode()).hexdigest()
        name = f"{node.category} (s{len(nodes) - number})"
        label, folder = f"[{digest[:2]}/{digest[2:8]}]", f"{work}/{digest[:2]}/{digest[2:32]}"
        if node.category in cached:
            if state == RUNNING:
                counts["cached"] += 1
                yield record(now, f"{label} Cached process > {name}", "INFO")
        elif state == RUNNING:
            running += 1
            verb = "Re-submitted" if tries[number] > 1 else "Submitted"
            yield record(now, f"{label} {verb} process > {name}", "INFO")
        elif state in (COMPLETE, FAILED):
            running -= 1
            counts["succeeded" if state == COMPLETE else "failed"] += 1
            status = f"status: COMPLETED; exit: {int(state == FAILED)}; error: -; workDir: {folder}"
            yield record(now, f"Task completed > TaskHandler[id: {number}; name: {name}; {status}]")
            error = f"Process `{name}` terminated with an error exit status (1)"
            if state == COMPLETE:
                continue
            if tries[number] < TRIES:
                counts["retries"] += 1
                yield record(now, f"{label} NOTE: {error} -- Execution is retried ({tries[number]})", "INFO")
            elif node.category in ignored:
                counts["ignored"] += 1
                yield record(now, f"{label} NOTE: {error} -- Error is ignored", "INFO")
            else:
                counts["aborted"] = running
                command = f"Command executed:\n\n  run {name}\n  gzip out"
                report = f"Caused by:\n  {error}\n\n{command}\n\nWork dir:\n  {folder}"
                yield record(now, f"Error executing process > '{name}'\n\n{report}", "ERROR")
                yield record(now, f"Session aborted -- Cause: {error}")
                break
    kinds = ("succeeded", "failed", "ignored", "cached", "pending", "retries", "aborted")
    yield record(
        now, f"Workflow completed > WorkflowStats[{''.join(f'{k}Count={counts[k]}; ' for k in kinds)}]"
    )
    yield record(now, "> Execution complete -- Goodbye")
