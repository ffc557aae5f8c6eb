"""Made-up workflows for Snakemake: a Snakefile of jobs that sleep, or the log that a run would leave."""

import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.generators.progress import COMPLETE, FAILED, RUNNING, START, Workflow, log_lines


def snakefile(workflow: Workflow, threads: dict[str, int] | None = None) -> str:
    """One rule for each category, whose wildcard is the job's number."""
    nodes, threads = workflow.nodes, threads or {}
    outputs = [f"{node.category}/{number}" for number, node in enumerate(nodes)]
    parents = [[outputs[parent] for parent in node.parents] for node in nodes]
    used = {output for inputs in parents for output in inputs}
    text = f"PARENTS = {parents}\nSECONDS = {[round(node.seconds, 2) for node in nodes]}\n"
    text += f"rule all:\n    input: {[output for output in outputs if output not in used]}\n"
    for rule in dict.fromkeys(node.category for node in nodes):
        text += (
            f"rule {rule}:\n    input: lambda w: PARENTS[int(w.n)]\n    output: '{rule}/{{n}}'\n"
            f"    params: seconds=lambda w: SECONDS[int(w.n)]\n    threads: {threads.get(rule, 1)}\n"
            "    shell: 'sleep {params.seconds}; touch {output}'\n"
        )
    return text


def snakemake_log(workflow: Workflow, start: float = START) -> Iterator[str]:
    """The text of Snakemake 9's log, in pieces of whole lines."""
    nodes, done = workflow.nodes, 0
    yield f"SNAKEMAKE\nBuilding DAG of jobs...\nProvided cores: {workflow.slots}\n"
    yield "Job stats:\njob  count\n---  -----\n"
    yield from (f"{rule}  {count}\n" for rule, count in Counter(node.category for node in nodes).items())
    yield f"total  {len(nodes)}\n\n"
    for line in log_lines(workflow, verbose=False, files=False, start=start):
        if line.startswith("#"):
            continue
        microseconds, job, state = map(int, line.split()[:3])
        stamp, rule = f"[{time.asctime(time.localtime(microseconds // 10**6))}]\n", nodes[job].category
        files = f"    output: {job}.out\n    log: logs/{job}.log"
        if state == RUNNING:
            yield f"{stamp}localrule {rule}:\n{files}\n    jobid: {job}\n    wildcards: n={job}\n\n"
        elif state == COMPLETE:
            done += 1
            steps = f"{done} of {len(nodes)} steps ({done / len(nodes):.0%}) done"
            yield f"{stamp}Finished jobid: {job} (Rule: {rule})\n{steps}\n"
        elif state == FAILED:
            yield f"{stamp}Error in rule {rule}:\n    jobid: {job}\n"
            yield f"{files} (check log file(s) for error details)\n"
        else:
            yield f"Trying to restart job {job}.\n"
    if done < len(nodes):
        yield "Exiting because a job execution failed. Look above for error messages\n"
    yield "Complete log(s): .snakemake/log/run.snakemake.log\n"
