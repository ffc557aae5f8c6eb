"""A Snakemake run as jobs for the estimator.

The log names a job only when it starts, and never says what it depends on. So the jobs that have not started
are made up from the plan's counts, and their order is a guess.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.snakemake.run import Job, Run
from tailrace.progress.snapshot import COMPLETE, RUNNING, WAITING, first_few

#: The category of jobs that are in the run's total, but not in its plan.
UNPLANNED = "(added by checkpoints)"
#: So many one-job rules are taken to be the last steps, such as merge and report. More probably run together.
_MAX_LAST_STEPS = 4


def as_jobs(run: Run, now: float, threads_earlier: Mapping[str, int]) -> Jobs:
    """`threads_earlier` holds each rule's threads in an earlier run."""
    seen = list(run.jobs.values())
    plan, rules = _rules_of(run, seen)
    unstarted = _unstarted(plan, rules, (run.total or 0) - len(seen))
    names = list(dict.fromkeys([*plan, *rules, *unstarted]))
    code = {name: position for position, name in enumerate(names)}
    threads = {**threads_earlier, **threads_by_rule(run)}

    def column(of_seen: list[float] | list[int], of_unstarted: list[int]) -> np.ndarray:
        return np.concatenate([of_seen, np.repeat(of_unstarted, list(unstarted.values()))])

    zeros = [0] * len(unstarted)
    state = column([job.state for job in seen], [WAITING] * len(unstarted)).astype(np.int8)
    started = column([job.started for job in seen], zeros)
    age = np.where(state == RUNNING, np.maximum(now - started, 0), 0)
    category = column([code[rule] for rule in rules], [code[rule] for rule in unstarted]).astype(np.int32)
    cores = column([job.threads for job in seen], [threads.get(rule, 1) for rule in unstarted]).astype(int)
    sizes = np.bincount(category, minlength=len(names))
    gate, gates = _last_steps((sizes[category] == 1) & (np.arange(len(state)) >= len(seen)), state)
    is_threaded = bool((cores > 1).any())
    return Jobs(
        state=state,
        seconds=column([job.seconds for job in seen], zeros) + age,
        started=started,
        category=category,
        category_names=names,
        gate=gate,
        gates=gates,
        slots=max(run.activity.peak, 1) if is_threaded else run.activity.mean_parallelism(now),
        cores=cores if is_threaded else None,
        # By convention `all` is the rule that only names the targets.
        is_instant=category == code["all"] if "all" in code else None,
    )


def threads_by_rule(run: Run) -> dict[str, int]:
    return {job.rule: job.threads for job in run.jobs.values() if job.rule}


def _rules_of(run: Run, seen: list[Job]) -> tuple[dict[str, int], list[str]]:
    """The plan, and the rule of each job, also of those that the log shows only by their `message`."""
    if all(job.rule for job in seen):
        return run.plan, [job.rule or "" for job in seen]
    named = Counter(job.rule for job in seen)
    without_message = {job.rule for job in seen if not job.first_word and run.has_durations}
    room = {rule: count - named[rule] for rule, count in run.plan.items() if rule not in without_message}
    if any(job.state == COMPLETE and not job.rule for job in seen):
        # Before version 9 such a job's rule is never told, so the rules that it may have share one bar.
        shared = first_few(list(room)) or UNPLANNED
        plan = {rule: count for rule, count in run.plan.items() if rule not in room}
        plan[shared] = sum(run.plan[rule] for rule in room)
        return plan, [job.rule if job.rule and job.rule not in room else shared for job in seen]
    rules = []
    for job in seen:
        rule = job.rule
        if rule is None:  # Version 9 tells it when the job ends. Until then the likeliest rule will do.
            likely = [run.rule_by_first_word.get(job.first_word, ""), *room]
            rule = next((rule for rule in likely if room.get(rule, 0) > 0), UNPLANNED)
            room[rule] = room.get(rule, 0) - 1
        rules.append(rule)
    return run.plan, rules


def _unstarted(plan: Mapping[str, int], rules: list[str], count: int) -> dict[str, int]:
    """Share out the `count` jobs that have not started among the rules."""
    started = Counter(rules)
    unstarted: dict[str, int] = {}
    for rule, planned in [*plan.items(), (UNPLANNED, count + started[UNPLANNED])]:
        if (share := min(planned - started[rule], count)) > 0:
            unstarted[rule] = unstarted.get(rule, 0) + share
            count -= share
    return unstarted


def _last_steps(is_single: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, list[list[int]]]:
    """Gates under which the unstarted one-job rules run one after another, once all other jobs have ended."""
    gate = np.zeros(len(state), np.int32)
    singles = np.flatnonzero(is_single)
    if not 0 < len(singles) <= _MAX_LAST_STEPS:
        return gate, [[]]
    gate[singles] = 1 + np.arange(len(singles))
    others = np.flatnonzero(~is_single & np.isin(state, [WAITING, RUNNING]))
    return gate, [[], others.tolist(), *([single] for single in singles[:-1].tolist())]
