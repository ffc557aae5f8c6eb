"""The syntax of a Snakemake log, as versions 5 to 9 write it.

The log is prose for people, and holds the workflow's own commands and messages. So no line is an error: those
that are not known are passed over.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress

from tailrace.progress.log_parser import COLOUR_CODE
from tailrace.progress.snakemake.errors import FIRST_LINE, LoggedError, Origin
from tailrace.progress.snakemake.prefix import prefix_shown_by
from tailrace.progress.snakemake.run import Job, Run
from tailrace.progress.snapshot import FAILED, MAX_JOBS, MAX_TEXT, WAITING
from tailrace.sdk.errors import InputError

_ID = r"\d{1,9}"
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_TIME = re.compile(r"\[\w{3} (\w{3} +\d\d? \d\d:\d\d:\d\d \d{4})\]\s*")
#: Each kind of line, in the order in which they are tried. `LineReader._on_<kind>` handles it.
_LINES = {
    "job_id": rf"jobid: (?P<id>{_ID})$",
    "detail": r"(?P<key>output|log|wildcards|threads): (?P<value>.*)",
    "rule": r"(?:local)?(?:rule|checkpoint) (?P<rule_name>\S+):$",
    "finished": rf"Finished job(?:id:)? (?P<finished_id>{_ID})(?:\.| \(Rule: (?P<finished_rule>\S+)\))?$",
    "steps": rf"\d+ of (?P<total>{_ID}) steps \([\d.]+%\) done$",
    "message": rf"Job (?P<message_id>{_ID}): ?(?P<first_word>\S*)",
    "missing_output": rf"Job (?:id: )?(?P<missing_id>{_ID}) +completed successfully, but some output files",
    "job_error": r"Error in rule (?P<failed_rule>\S+):$",
    "group_error": r"Error in group |jobs:$",
    "shell": r"shell:$",
    "quoted_log": r"Logfile .*:$",
    "restart": r"Trying to restart job (?P<restart_id>\S+)\.$",
    "going_on": r"Select jobs to execute|Execute \d+ jobs|Submitted (?:group )?job |Job failed, going on",
    "plan": r"Job (?:stats|counts):$",
    "planning": r"Building DAG of jobs",
    "preamble": r"Assuming unrestricted shared filesystem|SNAKEMAKE$",
    "host": r"[Hh]ost: (?P<host_name>\S+)$",
    "cluster": r"Provided (?:remote|cluster|cloud) nodes",
    "checkpoint": r"DAG of jobs will be updated|Updating checkpoint dependencies",
    "nothing_to_do": r"Nothing to be done",
    "chore": r"Unlock(?:ing|ed) working directory|Lints for |Congratulations, your workflow",
    "report": r"Creating report|Report created",
    "dry_run": r"This was a dry-run",
    "interrupt": r"(?:Terminating processes|Cancelling snakemake) on user request",
    "wind_down": r"Will exit after finishing currently running jobs",
    "exit": r"Exiting because a job execution failed",
    "closing": r"Complete log(?:\(s\))?: ",
    "error": FIRST_LINE,
}
_LINE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _LINES.items()))
#: The kinds of line that show that the run has outlived the last error.
_SIGNS_OF_LIFE = {"rule", "message", "finished", "restart", "going_on", "plan", "job_error", "group_error"}
_PLAN_ROW = re.compile(rf"(\S+) +({_ID})(?: +\d+ +\d+)?$")
_PLAN_ROW_BEFORE_VERSION_7 = re.compile(rf"({_ID})(?:\s+(\S+))?$")
_END_OF_SHELL = re.compile(r"\((?:command |one of the commands )?exited with non-zero exit code")
_LOG_HINT = " (check log file(s) for error"


class LineReader:
    """Takes the lines of one log, in order, and keeps `run` up to date."""

    def __init__(self, file: object, started_at: float | None) -> None:
        self._file = file
        self._handlers = {kind: getattr(self, f"_on_{kind}") for kind in _LINES}
        self._prefix: re.Pattern[str] | None = None
        self._run_before: Run | None = None
        self._begin(started_at)

    def _begin(self, started_at: float | None) -> None:
        self.run = Run(started_at)
        #: From version 8, a run prints some lines before it plans. `--dag`, `--report` and the like do not.
        self.has_preamble = False
        self.is_planning = False
        self.is_chore = False  #: Whether this is the log of `--unlock` or `--lint`.
        self.host = ""
        self.error: LoggedError | None = None  #: An error after which the log shows no sign of life.
        self.final_error: LoggedError | None = None  #: An error that failed a run which did close its log.
        self.exit: Origin | None = None  #: Set once a Snakemake has said that it exits, since a job failed.
        self._previous = ""  # The kind of the latest line that was known.
        self._moment = ""
        self._in_group_error = self._is_planning_again = False
        self._failed_in_group: list[Job] = []
        self._open_block(None)
        self._multi_line: Callable[[str], bool] | None = None  # Takes lines for as long as it returns True.

    def parse(self, block: bytes) -> None:
        for raw in COLOUR_CODE.sub("", block.decode(errors="replace")).split("\n")[:-1]:
            line = raw.strip()
            if self._prefix and (prefix := self._prefix.match(line)):
                line = line[prefix.end() :].lstrip()
            self._take(line)

    def _take(self, line: str) -> None:
        # A timestamp has a line of its own. With `--timestamp` in version 5, it comes before each message.
        moment = ""
        while stamp := _TIME.match(line):
            moment, line = stamp[1], line[stamp.end() :]
        if self._multi_line:
            if self._multi_line(line):
                return
            self._multi_line = None
        if moment:
            self._set_time(moment)
            self._previous = "time"
            if not line:
                self._open_block(None)
                self._in_group_error = False
        if match := _LINE.match(line):
            self._apply(match.lastgroup or "", match)
        elif not self._prefix and not self.run.has_begun and (pattern := prefix_shown_by(line)):
            self._prefix = pattern
            self._take(pattern.sub("", line, count=1).lstrip())
        elif self.error:
            self.error.add(line)

    def _apply(self, kind: str, match: re.Match[str]) -> None:
        was_interrupted = self._run_before is not None and self._run_before.state == "running"
        if was_interrupted and self.run.state == "completed" and kind in ("finished", "job_error"):
            self._return_to_run_before()
        if kind in _SIGNS_OF_LIFE:
            if not (self.error and self.error.may_precede_job_ends and kind in ("finished", "job_error")):
                self.error = None
            # Version 9 repeats the failed jobs' errors after it has said that it exits.
            if not (kind in ("job_error", "group_error") or self._in_group_error):
                self.exit = None
        elif kind == "detail" and self.error:
            self.error.add(match.string)
        self._handlers[kind](match)
        self._previous = kind

    # A job's start and its error are blocks of `key: value` lines, with the job's id somewhere among them.

    def _open_block(self, rule: str | None, *, is_error: bool = False) -> None:
        self._rule, self._block_is_error = rule, is_error
        self._job: Job | None = None
        self._details: dict[str, str] = {}

    def _set_time(self, moment: str) -> None:
        if moment != self._moment:
            self._moment = moment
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
        self._in_group_error, self._failed_in_group = True, []

    def _on_job_id(self, match: re.Match[str]) -> None:
        if self._rule is None or self._job is not None:
            return
        if self._block_is_error and self._is_from_child(int(match["id"]), self._rule):
            self._open_block(None)
            return
        self._job = job = self.run.job(int(match["id"]))
        job.rule = self._rule
        job.details |= self._details
        self._details = job.details
        if self._block_is_error:
            self.run.fail(job)
            self._failed_in_group.append(job)
        else:
            job.details.setdefault("wildcards", "")
            self.run.start(job)
            self._is_planning_again = False

    def _is_from_child(self, job_id: int, rule: str | None = None) -> bool:
        """A `run:` block has a Snakemake of its own, which shares standard error and calls its job 0."""
        if job_id != 0 or not self.run.activity.in_use:
            return False
        job = self.run.jobs.get(0)
        return job is None or job.state == WAITING or bool(rule and job.rule and rule != job.rule)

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
        if not self._is_from_child(job_id := int(match["missing_id"])):
            self.run.fail(self.run.job(job_id))

    def _on_restart(self, match: re.Match[str]) -> None:
        if not re.fullmatch(_ID, match["restart_id"]):  # A group has a UUID.
            self.run.restart(job for job in self._failed_in_group if job.state == FAILED)
        elif self._is_from_child(job_id := int(match["restart_id"])):
            self.run.restart([])
        else:
            self.run.restart([self.run.job(job_id)])

    def _on_going_on(self, _: re.Match[str]) -> None:
        """Its only news is that Snakemake is alive."""

    # The plan.

    def _on_plan(self, _: re.Match[str]) -> None:
        rows: dict[str, int] = {}

        def take(line: str) -> bool:
            if row := _PLAN_ROW.match(line):
                rule, count = row[1], int(row[2])
            elif row := _PLAN_ROW_BEFORE_VERSION_7.match(line):
                rule, count = row[2] or "total", int(row[1])
            else:
                return not line or line.startswith(("job ", "count", "--"))
            # A rule may be called "total" too, so the last row is known by its sum.
            if rule == "total" and rows and count == sum(rows.values()):
                self._set_plan(rows)
                return False
            rows[rule] = count
            return True

        self._multi_line = take

    def _set_plan(self, rows: dict[str, int]) -> None:
        if self.run.activity.in_use and sum(rows.values()) == 1:
            return  # Before version 7, the Snakemake that runs a `run:` block prints its plan too.
        if self._is_planning_again:  # The run before this one was killed, or has started this one.
            self._begin_again()
            self.is_planning = True
        self._set_total(sum(rows.values()))
        self.run.plan = rows

    def _on_steps(self, match: re.Match[str]) -> None:
        self._set_total(int(match["total"]))

    def _set_total(self, total: int) -> None:
        if total > MAX_JOBS:
            raise InputError(self._file, f"the run has {total:,} jobs, and the limit is {MAX_JOBS:,}.")
        self.run.total = total

    def _on_preamble(self, _: re.Match[str]) -> None:
        self._begin_again_if_ended()
        self._is_planning_again = self.run.has_begun
        self.has_preamble |= not self.is_planning

    def _on_host(self, match: re.Match[str]) -> None:
        self._on_preamble(match)
        if not self.run.has_begun:
            self.host = match["host_name"]

    def _on_planning(self, _: re.Match[str]) -> None:
        self._begin_again_if_ended()
        self._is_planning_again = self.run.has_begun
        self.is_planning = True

    def _begin_again_if_ended(self) -> None:
        """A file to which Snakemake's output is appended holds one run after another."""
        has_stopped = self.error and (self.error.origin is Origin.SNAKEMAKE or not self.run.has_begun)
        if self.run.state != "running" or (has_stopped and not self.exit):
            self._begin_again()

    def _begin_again(self) -> None:
        self._run_before = self.run
        self._begin(None)

    def _return_to_run_before(self) -> None:
        """What looked like a new run was a Snakemake that a job or a hook had started."""
        if self._run_before:
            self._begin(None)
            self.run, self._run_before, self.is_planning = self._run_before, None, True

    def _on_report(self, _: re.Match[str]) -> None:
        if not self.run.has_begun:
            self._return_to_run_before()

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
        # The run's own Snakemake first waits for its jobs. Before that, it is one that runs a `run:` block.
        self.exit = Origin.ONE_JOB if self.run.activity.in_use else Origin.SNAKEMAKE

    def _on_closing(self, _: re.Match[str]) -> None:
        if self.run.state != "running":
            return
        error, self.error = self.error, None
        if error and error.origin is Origin.SNAKEMAKE and self.run.complete != self.run.total:
            self.final_error = error
            self.run.end("failed")
        elif self.exit:
            # Snakemake has waited for the running jobs. Version 7 logs no error for one that ran Python code.
            self.run.end("failed", running_jobs=FAILED)
        else:
            self.run.close()

    def _on_error(self, match: re.Match[str]) -> None:
        self._open_block(None)  # An error's text may have lines such as `output:`.
        self.error = LoggedError.opened_by(match.string, self.error)
        if self.error.origin is Origin.ONE_JOB and not self.run.has_begun:
            self.error.origin = Origin.SNAKEMAKE
        # Before version 9, `onsuccess` runs after the log was closed.
        if self.error.origin is Origin.SNAKEMAKE and self.run.state == "completed":
            self.final_error = self.error
            self.run.end("failed")
