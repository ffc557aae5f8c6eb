"""A makeflow log as a snapshot: its counts, and why it ended as it did."""

from __future__ import annotations

import re
from dataclasses import replace

from tailrace.progress.estimate.jobs import Jobs
from tailrace.progress.liveness import Writer, was_written_here
from tailrace.progress.log_parser import LogParser
from tailrace.progress.makeflow.commands import LINE_BREAK
from tailrace.progress.makeflow.files import cleaned_outputs, targets_of
from tailrace.progress.makeflow.records import RecordReader
from tailrace.progress.makeflow.workflow import Workflow
from tailrace.progress.snapshot import FAILED, MAX_LISTED, MAX_TEXT, Snapshot, first_few, per_minute
from tailrace.sdk.storage.locations import Location, file_info

LOG_ENDING = ".makeflowlog"


class MakeflowParser(LogParser):
    kind = "makeflow"
    closing_line = re.compile(rb"^# (?:COMPLETED|FAILED|ABORTED)\s\d{16}$")
    has_local_times = False
    has_stable_job_order = True

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._records, self._workflow = RecordReader(path), Workflow()
        self._writer = Writer(self.kind)

    @property
    def run(self) -> Workflow:
        return self._workflow

    @property
    def last_progress(self) -> float:
        return self.run.end.time if self.run.end else self.run.last_time  # A cleaning may follow the end.

    def parse(self, first_line: int, block: bytes) -> None:
        attempt = self.run.started_at
        for section in self._records.parse(first_line, block):
            self.run.apply(section)
        if self.run.started_at != attempt:  # The new attempt may run on another machine.
            self._writer = Writer(self.kind)

    def look_for_process(self) -> bool | None:
        is_present = self._writer.is_present(self.path)
        return is_present if self._writer.was_seen or self._would_be_seen() else None

    def _would_be_seen(self) -> bool:
        """The log names no host. The original lies beside its workflow and is dated by its last line."""
        is_beside_workflow = self.path.suffix == LOG_ENDING and self.path.with_suffix("").is_file()
        is_original = is_beside_workflow and abs(file_info(self.path).modified - self.run.last_time) < 1
        return is_original and was_written_here(self.path)

    def jobs(self, now: float) -> Jobs:
        return self.run.jobs(now)

    def describe(self, snapshot: Snapshot, jobs: Jobs | None) -> Snapshot:
        workflow, counts = self.run, self.run.counts
        if jobs is None:
            return replace(snapshot, counts=counts, message="the log has no events yet")
        failed = jobs.having(FAILED)[:MAX_LISTED].tolist()
        snapshot = replace(
            snapshot,
            counts=counts,
            share_done=counts.complete / counts.total if counts else None,
            current_per_minute=workflow.current_rate(),
            average_per_minute=per_minute(workflow.completions, snapshot.elapsed_seconds or 0),
            categories=jobs.categories(),
            failed_nodes=failed,
            failed_commands={
                str(node): command[:MAX_TEXT].strip().replace(LINE_BREAK, b"\n").decode(errors="replace")
                for node in failed
                if (command := workflow.commands.get(node))
            },
            restarts=workflow.restarts,
        )
        return snapshot if workflow.state == "running" else self._explained(snapshot)

    def _explained(self, snapshot: Snapshot) -> Snapshot:
        if snapshot.failed_nodes:
            targets = targets_of(self.path, [int(node) for node in snapshot.failed_nodes])
            named = {str(node): first_few(names) for node, names in sorted(targets.items()) if names}
            return replace(snapshot, failed_outputs=named)
        if self.run.was_cleaned:
            deleted = cleaned_outputs(self.path) if snapshot.state == "completed" else None
            if deleted == []:  # Only intermediate files are gone, and the results stand.
                return snapshot
            which = f", which deleted {first_few(deleted)}" if deleted else ""
            message = f"the workflow was cleaned with makeflow --clean{which}, and no job has run since"
            state = "failed" if snapshot.state == "completed" else snapshot.state
            return replace(snapshot, state=state, message=message)
        return replace(snapshot, message=self._why_it_failed()) if snapshot.state == "failed" else snapshot

    def _why_it_failed(self) -> str:
        """For a run that failed although none of its jobs did."""
        end, counts = self.run.end, self.run.counts
        if end is None or end.name == "FAILED":
            return "makeflow itself gave up; its output says why"
        unrun = (
            f"{counts.total - counts.complete:,} of {counts.total:,} jobs never ran"
            if counts
            else "no job ran"
        )
        return (
            f"{unrun}, although makeflow wrote COMPLETED. "
            "It does so when jobs ask for more cores, memory or disk than it may use"
        )
