"""The syntax of a Snakemake log, as versions 7 to 9 write it.

The log is prose for people, and holds the workflow's own commands and messages. So no line is an error: those
that are not known are passed over.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress

from tailrace.progress.snakemake.run import Job, Run
from tailrace.progress.snapshot import FAILED, MAX_JOBS, MAX_TEXT
from tailrace.sdk.errors import InputError

_ID = r"\d{1,9}"
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
#: Each kind of line, in the order in which they are tried. `Parser._on_<kind>` handles it.
_LINES = {
    "time": r"\[\w{3} (?P<moment>\w{3} +\d\d? \d\d:\d\d:\d\d \d{4})\]",
    "job_id": rf"jobid: (?P<id>{_ID})$",
    "detail": r"(?P<key>output|log|wildcards|threads): (?P<value>.*)",
    "rule": r"(?:local)?(?:rule|checkpoint) (?P<rule_name>\S+):$",
    "finished": rf"Finished job(?:id:)? (?P<finished_id>{_ID})(?:\.| \(Rule: (?P<finished_rule>\S+)\))?$",
    "steps": rf"\d+ of (?P<total>{_ID}) steps \([\d.]+%\) done$",
    "message": rf"Job (?P<message_id>{_ID}): ?(?P<first_word>\S*)",
    "missing_output": rf"Job (?P<missing_id>{_ID}) +completed successfully, but some output files",
    "job_error": r"Error in rule (?P<failed_rule>\S+):$",
    "group_error": r"Error in group |jobs:$",
    "shell": r"shell:$",
    "quoted_log": r"Logfile .*:$",
    "restart": rf"Trying to restart job (?P<restart_id>{_ID})\.$",
    "plan": r"Job stats:$",
    "planning": r"Building DAG of jobs",
    "preamble": r"Assuming unrestricted shared filesystem|SNAKEMAKE$|host: ",
    "cluster": r"Provided (?:remote|cluster|cloud) nodes",
    "checkpoint": r"DAG of jobs will be updated|Updating checkpoint dependencies",
    "nothing_to_do": r"Nothing to be done",
    "chore": r"Unlock(?:ing|ed) working directory|Lints for |Congratulations, your workflow",
    "dry_run": r"This was a dry-run",
    "interrupt": r"Terminating processes on user request",
    "wind_down": r"Will exit after finishing currently running jobs",
    "exit": r"Exiting because a job execution failed",
    "closing": r"Complete log(?:\(s\))?: ",
    "error": r"(?:\w*(?:Error|Exception)(?: in .*)?|Traceback \(most recent call last\)):$|Error: ",
}
_LINE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _LINES.items()))
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # In output that was captured from a terminal.
_PLAN_ROW = re.compile(rf"(\S+) +({_ID})(?: +\d+ +\d+)?$")
_END_OF_SHELL = re.compile(r"\((?:command|one of the commands) exited with non-zero exit code")
#: Errors that end one job, and that the run may outlive.
_JOB_ERRORS = ("RuleException", "MissingOutputException", "ImproperOutputException", "Traceback")
_LOG_HINT = " (check log file(s) for error"


class Parser:
    """Takes the lines of one log, in order, and keeps `run` up to date."""

    def __init__(self, file: object, started_at: float | None) -> None:
        self._file = file
        self._handlers = {kind: getattr(self, f"_on_{kind}") for kind in _LINES}
        self._begin(started_at)

    def _begin(self, started_at: float | None) -> None:
        self.run = Run(started_at)
        #: From version 8, a run prints some lines before it plans. `--dag`, `--report` and the like do not.
        self.has_preamble = False
        self.is_planning = False
        self.is_chore = False  #: Whether this is the log of `--unlock` or `--lint`.
        self.error = ""  #: The text of an error that is the last thing in the log, and is not one job's.
        self._previous = ""  # The kind of the latest line that was known.
        self._moment = ""
        self._is_job_error = self._in_group_error = False
        self._open_block(None)
        self._multi_line: Callable[[str], bool] | None = None  # Takes lines for as long as it returns True.

    def parse(self, block: bytes) -> None:
        for raw in _COLOUR.sub("", block.decode(errors="replace")).split("\n")[:-1]:
            line = raw.strip()
            if self._multi_line:
                if self._multi_line(line):
                    continue
                self._multi_line = None
            if match := _LINE.match(line):
                kind = match.lastgroup or ""
                if kind != "error" and self.run.state == "running":
                    self.error = ""
                self._handlers[kind](match)
                self._previous = kind
            elif self.error and line and len(self.error) < MAX_TEXT:
                self.error = f"{self.error} {line}"[:MAX_TEXT]

    # A job's start and its error are blocks of `key: value` lines, with the job's id somewhere among them.

    def _open_block(self, rule: str | None, *, is_error: bool = False) -> None:
        self._rule, self._block_is_error = rule, is_error
        self._job: Job | None = None
        self._details: dict[str, str] = {}

    def _on_time(self, match: re.Match[str]) -> None:
        self._open_block(None)
        self._in_group_error = False
        if match["moment"] != self._moment:
            self._moment = match["moment"]
            month, day, clock, year = self._moment.split()
            hour, minute, second = map(int, clock.split(":"))
            with suppress(ValueError, OverflowError):
                fields = int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second
                self.run.set_time(time.mktime((*fields, 0, 0, -1)))

    def _on_rule(self, match: re.Match[str]) -> None:
        self._open_block(match["rule_name"], is_error=self._in_group_error)

    def _on_job_error(self, match: re.Match[str]) -> None:
        self._open_block(match["failed_rule"], is_error=True)

    def _on_group_error(self, _: re.Match[str]) -> None:
        self._in_group_error = True

    def _on_job_id(self, match: re.Match[str]) -> None:
        if self._rule is None or self._job is not None:
            return
        self._job = job = self.run.job(int(match["id"]))
        job.rule = self._rule
        job.details |= self._details
        self._details = job.details
        if self._block_is_error:
            self.run.fail(job)
        else:
            job.details.setdefault("wildcards", "")
            self.run.start(job)

    def _on_detail(self, match: re.Match[str]) -> None:
        if match["key"] != "threads":
            self._details[match["key"]] = match["value"].partition(_LOG_HINT)[0][: 5 * MAX_TEXT]
        elif self._job and re.fullmatch("[1-9][0-9]{0,5}", match["value"]):
            self.run.set_threads(self._job, int(match["value"]))

    def _on_shell(self, _: re.Match[str]) -> None:
        if not (self._block_is_error and self._job):
            return
        details = self._details
        details["shell"] = ""

        def take(line: str) -> bool:
            if _END_OF_SHELL.match(line):
                return False
            if line:
                details["shell"] = f"{details['shell']}\n{line}".lstrip()[:MAX_TEXT]
            return True

        self._multi_line = take

    def _on_quoted_log(self, _: re.Match[str]) -> None:
        """`--show-failed-logs` quotes a job's log between two rows of `=`. It may be another Snakemake's."""
        fence = ""

        def take(line: str) -> bool:
            nonlocal fence
            if fence:
                return line != fence
            fence = line if set(line) == {"="} else ""
            return bool(fence)

        self._multi_line = take

    def _on_message(self, match: re.Match[str]) -> None:
        if self._previous == "time":
            job = self.run.job(int(match["message_id"]))
            job.first_word = match["first_word"]
            self.run.start(job)

    def _on_finished(self, match: re.Match[str]) -> None:
        self.run.finish(self.run.job(int(match["finished_id"])), match["finished_rule"])

    def _on_missing_output(self, match: re.Match[str]) -> None:
        self.run.fail(self.run.job(int(match["missing_id"])))

    def _on_restart(self, match: re.Match[str]) -> None:
        self.run.restart(self.run.job(int(match["restart_id"])))

    # The plan.

    def _on_plan(self, _: re.Match[str]) -> None:
        rows: dict[str, int] = {}

        def take(line: str) -> bool:
            if row := _PLAN_ROW.match(line):
                rows[row[1]] = int(row[2])
                # A rule may be called "total" too, so the last row is known by its sum.
                if row[1] == "total" and 2 * rows["total"] == sum(rows.values()):
                    self._set_total(rows.pop("total"))
                    self.run.plan = rows
                    return False
            return bool(row) or not line or line.startswith(("job ", "--"))

        self._multi_line = take

    def _on_steps(self, match: re.Match[str]) -> None:
        self._set_total(int(match["total"]))

    def _set_total(self, total: int) -> None:
        if total > MAX_JOBS:
            raise InputError(self._file, f"the run has {total:,} jobs, and the limit is {MAX_JOBS:,}.")
        self.run.total = total

    def _on_preamble(self, _: re.Match[str]) -> None:
        self._begin_again_if_ended()
        self.has_preamble |= not self.is_planning

    def _on_planning(self, _: re.Match[str]) -> None:
        self._begin_again_if_ended()
        self.is_planning = True

    def _begin_again_if_ended(self) -> None:
        """A file to which Snakemake's output is appended holds one run after another."""
        if self.run.state != "running":
            self._begin(None)

    def _on_cluster(self, _: re.Match[str]) -> None:
        self.run.is_on_cluster = True

    def _on_checkpoint(self, _: re.Match[str]) -> None:
        self.run.has_checkpoints = True

    # The ways in which a run ends.

    def _on_nothing_to_do(self, _: re.Match[str]) -> None:
        if not self.run.has_begun:
            self.run.total = 0
            self.run.end("completed", "there was nothing to be done")

    def _on_chore(self, _: re.Match[str]) -> None:
        self.is_chore = True
        self.run.end("failed", "this is the log of snakemake --unlock or --lint, which run no jobs")

    def _on_dry_run(self, _: re.Match[str]) -> None:
        self.run.end("failed", "this was a dry run")

    def _on_interrupt(self, _: re.Match[str]) -> None:
        self.run.end("aborted")

    def _on_wind_down(self, _: re.Match[str]) -> None:
        self.run.wind_down()

    def _on_exit(self, _: re.Match[str]) -> None:
        # Snakemake has waited for the running jobs. Version 7 logs no error for one that ran Python code.
        self.run.end("failed", running_jobs=FAILED)

    def _on_closing(self, _: re.Match[str]) -> None:
        if self.run.state == "running":
            self.run.close()

    def _on_error(self, match: re.Match[str]) -> None:
        line = match.string
        # Python's own error follows a RuleException on the next line.
        self._is_job_error = line.startswith(_JOB_ERRORS) or (
            self._is_job_error and self._previous == "error"
        )
        if not (self._is_job_error and self.run.has_begun):
            self.error = f"{self.error} {line}".lstrip()[:MAX_TEXT]
