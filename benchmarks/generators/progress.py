"""Makeflow logs of made-up workflows, played through a model of makeflow; and a workspace of many days."""

import heapq
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

WAITING, RUNNING, COMPLETE, FAILED, ABORTED = range(5)
START = 1_767_225_600.0  # 2026-01-01 00:00 UTC
TRIES = 6


@dataclass(frozen=True)
class Node:
    category: str
    seconds: float
    parents: Sequence[int] = ()
    failures: int = 0  #: Tries that fail before one succeeds.


@dataclass(frozen=True)
class Workflow:
    nodes: Sequence[Node]
    slots: int
    workers: int | None = None  #: Fewer than `slots` on a cluster, where submitted jobs queue.
    abort_at: float | None = None  #: Seconds after which the first attempt is aborted and a second begins.


class _Makeflow:
    def __init__(self, workflow: Workflow, start: float, files: bool) -> None:
        self.workflow, self.now, self.files = workflow, start, files
        self.states = [WAITING] * len(workflow.nodes)
        self.counts = [len(workflow.nodes), 0, 0, 0, 0]
        self.tries = [0] * len(workflow.nodes)
        self.children: list[list[int]] = [[] for _ in workflow.nodes]
        self.unmet = [len(node.parents) for node in workflow.nodes]
        for number, node in enumerate(workflow.nodes):
            for parent in node.parents:
                self.children[parent].append(number)

    def tick(self) -> int:
        self.now += 20e-6
        return round(self.now * 1e6)

    def event(self, number: int, state: int) -> str:
        self.counts[self.states[number]] -= 1
        self.counts[state] += 1
        self.states[number] = state
        file = ""
        if self.files and state in (RUNNING, COMPLETE):
            file = f"# FILE {self.tick()} {number}.out {state} {1 << 30 if state == RUNNING else 512}\n"
        counts = " ".join(map(str, self.counts))
        return f"{file}{self.tick()} {number} {state} {1000 + number} {counts} {len(self.states)}\n"

    def attempt(self, stop: float) -> Iterator[str]:
        nodes = self.workflow.nodes
        yield from (self.event(n, WAITING) for n, state in enumerate(self.states) if state == ABORTED)
        yield f"# STARTED {self.tick()}\n"
        ready = sorted(-n for n, state in enumerate(self.states) if state == WAITING and not self.unmet[n])
        running: list[tuple[float, int]] = []
        free_at = [self.now] * (self.workflow.workers or self.workflow.slots)
        while ready or running:
            while ready and len(running) < self.workflow.slots:
                number = -heapq.heappop(ready)
                yield self.event(number, RUNNING)
                end = max(self.now, free_at[0]) + nodes[number].seconds
                heapq.heapreplace(free_at, end)
                heapq.heappush(running, (end, number))
            if running[0][0] > stop:
                self.now = stop
                yield from (self.event(number, ABORTED) for _, number in running)
                yield f"# ABORTED {self.tick()}\n"
                return
            end, number = heapq.heappop(running)
            self.now = max(self.now, end)
            yield from self.end_try(number, ready)
        yield f"# COMPLETED {self.tick()}\n"

    def end_try(self, number: int, ready: list[int]) -> Iterator[str]:
        self.tries[number] += 1
        if self.tries[number] <= self.workflow.nodes[number].failures:
            yield self.event(number, FAILED)
            if self.tries[number] < TRIES:
                yield self.event(number, WAITING)
                heapq.heappush(ready, -number)
            return
        yield self.event(number, COMPLETE)
        for child in self.children[number]:
            self.unmet[child] -= 1
            if not self.unmet[child]:
                heapq.heappush(ready, -child)


def _structure(number: int, node: Node) -> str:
    command = f"./{node.category} {number} > {number}.out"
    fields = {
        "NODE": [command],
        "CATEGORY": [node.category],
        "SYMBOL": [node.category],
        "PARENTS": node.parents,
        "SOURCES": [f"{parent}.out" for parent in node.parents],
        "TARGETS": [f"{number}.out"],
        "COMMAND": [command],
    }
    return "".join("\t".join(map(str, [f"# {key}", number, *rest])) + "\n" for key, rest in fields.items())


def log_lines(
    workflow: Workflow, *, verbose: bool = True, files: bool = True, start: float = START
) -> Iterator[str]:
    """The log's text, in pieces of whole lines."""
    if verbose:
        yield from (_structure(n, workflow.nodes[n]) for n in reversed(range(len(workflow.nodes))))
    makeflow = _Makeflow(workflow, start, files)
    if workflow.abort_at is not None:
        yield from makeflow.attempt(start + workflow.abort_at)
        makeflow.now += 3600
    yield from makeflow.attempt(math.inf)


def _around(rng: random.Random, median: float, spread: float = 0.2) -> float:
    return rng.lognormvariate(math.log(median), spread)


def independent(rng: random.Random, jobs: int = 300, spread: float = 0.6, slots: int = 12) -> Workflow:
    return Workflow([Node("work", _around(rng, 60, spread)) for _ in range(jobs)], slots)


def chains(rng: random.Random, count: int, length: int, slots: int) -> Workflow:
    steps = [("trim", 20), ("align", 120), ("call", 45)]
    nodes: list[Node] = []
    for _ in range(count):
        for step in range(length):
            name, median = steps[step % len(steps)]
            nodes.append(Node(name, _around(rng, median), [len(nodes) - 1] if step else []))
    return Workflow(nodes, slots)


def diamonds(rng: random.Random, count: int, width: int, slots: int) -> Workflow:
    nodes = [Node("join", _around(rng, 30))]
    for _ in range(count):
        top = len(nodes) - 1
        nodes += [Node("part", _around(rng, 60, 0.3), [top]) for _ in range(width)]
        nodes.append(Node("join", _around(rng, 30), range(top + 1, len(nodes))))
    return Workflow(nodes, slots)


def tree(rng: random.Random, leaves: int = 128) -> Workflow:
    nodes = [Node("sort", _around(rng, 60, 0.3)) for _ in range(leaves)]
    nodes += [Node("merge", _around(rng, 25), [2 * n, 2 * n + 1]) for n in range(leaves - 1)]
    return Workflow(nodes, 16)


def barriers(rng: random.Random, phases: Sequence[tuple[str, int, float]], slots: int) -> Workflow:
    nodes: list[Node] = []
    before = range(0)
    for name, jobs, median in phases:
        nodes += [Node(name, _around(rng, median), before) for _ in range(jobs)]
        before = range(len(nodes) - jobs, len(nodes))
    return Workflow(nodes, slots)


def retries(rng: random.Random) -> Workflow:
    nodes = independent(rng, 200, 0.3).nodes
    return Workflow([replace(node, failures=rng.choice([0, 0, 0, 1, 2])) for node in nodes], 8)


SHAPES: dict[str, Callable[[random.Random], Workflow]] = {
    "independent": independent,
    "heavy tail": lambda rng: independent(rng, 200, 1.3, 16),
    "one chain": lambda rng: chains(rng, 1, 40, 8),
    "many chains": lambda rng: chains(rng, 40, 3, 6),
    "wide fan": lambda rng: diamonds(rng, 1, 500, 100),
    "diamonds": lambda rng: diamonds(rng, 10, 12, 8),
    "tree": tree,
    "barriers": lambda rng: barriers(rng, [("fetch", 80, 15), ("fit", 40, 90), ("plot", 60, 20)], 8),
    "retries": retries,
    "restart": lambda rng: replace(diamonds(rng, 3, 40, 8), abort_at=400),
    "cluster queue": lambda rng: replace(independent(rng, 400, 0.4, 1000), workers=20),
    "capped queue": lambda rng: replace(independent(rng, 600, 0.4, 100), workers=20),
}


def rerun(workflow: Workflow, rng: random.Random, speed: float = 1.0) -> Workflow:
    """The same workflow on another day: each job's time changes by up to a fifth."""
    nodes = [replace(n, seconds=n.seconds * rng.uniform(0.8, 1.2) / speed) for n in workflow.nodes]
    return replace(workflow, nodes=nodes)


def write_sample(folder: Path) -> None:
    """One small run that completed, with a job that needed a second try."""
    phases = [("fetch", 12, 40), ("align", 12, 600), ("merge", 1, 180), ("report", 3, 30)]
    nodes = list(barriers(random.Random(1), phases, 4).nodes)
    nodes[5] = replace(nodes[5], failures=1)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "nightly.makeflowlog").write_text("".join(log_lines(Workflow(nodes, 4))))
