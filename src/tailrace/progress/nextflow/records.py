"""The syntax of a Nextflow log, as versions 21 to 26 write it.

A record is a line with a time, a thread, a level and a logger, and the lines with no time that follow it.
The log also holds the pipeline's own messages, so records that are not known are passed over.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from itertools import takewhile

from tailrace.progress.log_parser import COLOUR_CODE
from tailrace.progress.nextflow.clock import Clock
from tailrace.progress.nextflow.run import Run
from tailrace.progress.snapshot import COMPLETE, FAILED, MAX_TEXT

#: Quoted output is indented, so another Nextflow's log in a task's error is not taken for this one's.
RECORD = (
    r"([^\s\[][^\[\n]{0,15}?)-([0-3]\d) ([01]\d|2[0-3]):(\d\d):(\d\d\.\d{3}) "
    r"\[.{0,500}?\] (TRACE|DEBUG|INFO|WARN|ERROR) +(\S+) -(?: |$)"
)
_RECORD = re.compile(RECORD)
#: Each kind of message. Threads and loggers change between versions. `RecordReader._on_<kind>` handles it.
_MESSAGES = {
    "cached": r"\[\S+\] Cached process > (?P<cached_name>.+)",
    "submitted": r"\[(?P<hash>\S+)\] (?:Submitted|(?P<again>Re-submitted)) process > (?P<name>.+)",
    "stored": r"\[\S+\] Stored process > (?P<stored_name>.+)",
    "attempt_ended": r"Task (?P<how>completed|timed-out) > \w*TaskHandler\[",
    "note": r"\[(?P<noted_hash>\S+)\] NOTE: ",
    "task_error": r"Error executing process > '(?P<failed_name>.+)'",
    "process": r"Starting process > (?P<process_name>\S+)",
    "command": r"\$> (?P<command_line>nextflow.*)",
    "session": r"Session (?:UUID|uuid): (?P<uuid>[\da-f-]{36})",
    "statistics": r"Workflow completed > WorkflowStats\[",
    "session_aborted": r"Session aborted -- Cause: ?(?P<cause>.*)",
    "adieu": r"Adieu$",
    "cancelled": r"Execution cancelled -- Finishing pending tasks",
    "fail_on_ignore": r"Setting fail-on-ignore flag",
    "goodbye": r"(?:> )?Execution complete -- Goodbye",
}
_MESSAGE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _MESSAGES.items()))
_PIPELINE_LOGGERS = (".Nextflow", ".BaseScript")
_ATTEMPT = re.compile(r"name: (?P<name>.*); status: \w+; exit: (?P<exit>[^;]*); error: (?P<error>.*)")
_FOLDER = re.compile(r"(?:workDir: |^ +)(?P<folder>\S.*/(?P<hash>[\da-f]{2}/[\da-f]{6})[\da-f]*)")
_NOTED_NAME = re.compile(r"[Pp]rocess [`'](.+?)[`'](?: |$)")
_PROCESS_LINE = re.compile(r" +Process: (\d{1,9})@(\S+)")
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_MAX_LINES, _MAX_CHARACTERS = 5000, 16 << 20  # What is kept of one record.
_MAX_CAUSE = 3 * MAX_TEXT


class RecordReader:
    """Takes the lines of one log, in order, and keeps `run` up to date."""

    def __init__(self, last_write: Callable[[], float]) -> None:
        self._last_write = last_write
        self._handlers = {kind: getattr(self, f"_on_{kind}") for kind in _MESSAGES}
        self._begin()

    def _begin(self) -> None:
        self.run, self._clock = Run(), Clock(self._last_write)
        self.other_command = ""  #: The command line, if it was not one that runs a pipeline.
        self.session = self.host = ""
        self.pid: int | None = None
        self.last_error = ""  #: The latest record at level ERROR.
        self._failure = ""  # Why the run will end as failed.
        self._launcher_error: list[str] = []
        self._lines: list[str] = []  # The message of the latest record, and the lines that have continued it.
        self._characters = 0
        self._at_record_end: Callable[[list[str]], None] | None = None

    @property
    def cause(self) -> str:
        """The launcher's error is the log's last record, so its lines are looked at only when needed."""
        return self.run.cause or _summary(self._launcher_error)

    def parse(self, block: bytes) -> None:
        for line in COLOUR_CODE.sub("", block.decode(errors="replace")).split("\n")[:-1]:
            if record := _RECORD.match(line):
                self._take_record(record, line[record.end() :].strip())
            elif self.pid is None and (process := _PROCESS_LINE.match(line)):
                self.pid, self.host = int(process[1]), process[2]
            elif line.strip() and len(self._lines) < _MAX_LINES and self._characters < _MAX_CHARACTERS:
                self._lines.append(line.rstrip())
                self._characters += len(line)

    def _take_record(self, record: re.Match[str], message: str) -> None:
        if self._at_record_end:
            self._at_record_end(self._lines)
            self._at_record_end = None
        level, logger = record[6], record[7]
        match = None if logger.endswith(_PIPELINE_LOGGERS) else _MESSAGE.match(message)
        if match and match.lastgroup == "command":  # Logs that were joined hold one run after another.
            self._begin()
        self._lines, self._characters = [message], 0
        if (time := self._clock.seconds(*record.groups()[:5])) is not None:
            self.run.set_time(time)
        if self.run.state == "waiting" and not self.other_command:
            self.run.state = "running"
        if level == "ERROR" and message:
            self.last_error = message[:MAX_TEXT]
        if match:
            self.run.last_progress = self.run.last_time
            self._handlers[match.lastgroup or ""](match)
        elif logger.endswith(".Launcher") and (level == "ERROR" or message == "Operation aborted"):
            self._on_launcher_error()

    def _on_command(self, match: re.Match[str]) -> None:
        words = match["command_line"].split()
        if not {"run", "kuberun"} & set(words) or {"-h", "-help", "-preview"} & set(words):
            self.other_command = match["command_line"][:MAX_TEXT]
            self.run.state = "waiting"

    def _on_session(self, match: re.Match[str]) -> None:
        self.session = match["uuid"]

    # Tasks.

    def _on_process(self, match: re.Match[str]) -> None:
        self.run.process_of(match["process_name"])

    def _on_cached(self, match: re.Match[str]) -> None:
        self.run.process_of(match["cached_name"]).cached += 1

    def _on_stored(self, match: re.Match[str]) -> None:
        self.run.process_of(match["stored_name"]).stored += 1

    def _on_submitted(self, match: re.Match[str]) -> None:
        self.run.submit(match["hash"], match["name"], is_retry=bool(match["again"]))

    def _on_attempt_ended(self, match: re.Match[str]) -> None:
        def end(lines: list[str]) -> None:
            text = " ".join(lines)
            if not (attempt := _ATTEMPT.search(text)):
                return
            folder = _FOLDER.search(text)
            task = self.run.task(folder["hash"] if folder else "", attempt["name"])
            task.folder = folder["folder"] if folder else ""
            # A task of Groovy code has no exit status. If outputs are missing, a later record says so.
            is_good = attempt["exit"] in ("0", "-") and attempt["error"].startswith("-")
            self.run.end_attempt(task, COMPLETE if is_good and match["how"] == "completed" else FAILED)

        self._when_whole(end, is_whole="workDir: " in match.string)

    def _on_note(self, match: re.Match[str]) -> None:
        def note(lines: list[str]) -> None:
            text = " ".join(lines)
            is_retried, is_ignored = "-- Execution is retried" in text, "-- Error is ignored" in text
            if not (is_retried or is_ignored):
                return
            name, task_hash = _NOTED_NAME.search(text), match["noted_hash"]
            task = self.run.task(task_hash if len(task_hash) == 9 else "", name[1] if name else "(unnamed)")
            if is_retried:
                self.run.retry(task)
            else:
                self.run.end_attempt(task, FAILED)
                task.is_ignored = True

        self._when_whole(note, is_whole=" -- E" in match.string)

    def _when_whole(self, handle: Callable[[list[str]], None], *, is_whole: bool) -> None:
        """An error's text may spread a record over lines. The next record may be hours away, though."""
        if is_whole:
            handle(self._lines)
        else:
            self._at_record_end = handle

    def _on_task_error(self, match: re.Match[str]) -> None:
        def fail(lines: list[str]) -> None:
            folder = _FOLDER.search("".join(_section(lines, "Work dir:")[:1]))
            task = self.run.task(folder["hash"] if folder else "", match["failed_name"])
            self.run.end_attempt(task, FAILED)
            task.folder = folder["folder"] if folder else task.folder
            task.command = textwrap.dedent("\n".join(_section(lines, "Command executed")))[:MAX_TEXT]
            cause = " ".join(map(str.strip, _section(lines, "Caused by:")))[:_MAX_CAUSE]
            self._failure = self._failure or cause or lines[0][:MAX_TEXT]

        self._at_record_end = fail

    # The ways in which a run ends.

    def _on_statistics(self, match: re.Match[str]) -> None:
        figures = re.findall(r"(\w+)Count=(\d{1,9})\b", match.string)
        self.run.statistics = {name: int(count) for name, count in figures}

    def _on_session_aborted(self, match: re.Match[str]) -> None:
        cause = match["cause"][:_MAX_CAUSE]
        if cause in _SIGNALS:
            self.run.end("aborted", f"Nextflow received {cause}")
        else:
            self.run.end("failed", cause)
        self.run.abort_running_tasks()

    def _on_adieu(self, _: re.Match[str]) -> None:
        self.run.end("aborted")
        self.run.abort_running_tasks()

    def _on_cancelled(self, _: re.Match[str]) -> None:
        self.run.end("failed", self._failure or "Nextflow cancelled the run")

    def _on_fail_on_ignore(self, _: re.Match[str]) -> None:
        self._failure = self._failure or "errors were ignored, and workflow.failOnIgnore is set"

    def _on_launcher_error(self) -> None:
        if not self.other_command:
            self._launcher_error = self._lines
            self.run.last_progress = self.run.last_time
            self.run.end("failed")
            self.run.abort_running_tasks()

    def _on_goodbye(self, _: re.Match[str]) -> None:
        """It also closes a run that failed or was interrupted."""
        if not self.other_command:
            self.run.end("failed" if self._failure else "completed", self._failure)
            self.run.abort_running_tasks()


def _section(lines: list[str], heading: str) -> list[str]:
    """The indented lines under a heading of a task's error."""
    start = next((number for number, line in enumerate(lines) if line.startswith(heading)), len(lines))
    return list(takewhile(lambda line: line.startswith(" "), lines[start + 1 :]))


def _summary(lines: list[str]) -> str:
    """The launcher's message, or else that of the exception below it, without the stack."""
    if lines and lines[0] in ("", "@unknown", "Operation aborted"):
        lines = [re.sub(r"^[\w.$]+(?:Exception|Error): ?", "", line) for line in lines[1:]]
    prose = takewhile(lambda line: not re.match(r"\s+at \S+\(|[\w.$]+(?:Exception|Error):", line), lines)
    return " ".join(" ".join(prose).split())[:_MAX_CAUSE]
