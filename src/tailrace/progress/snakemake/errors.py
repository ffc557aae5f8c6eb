"""The error that a Snakemake log ends with. After an error of its own, Snakemake logs no closing line.

Captured standard error also holds what the jobs print, and what the Snakemake processes that run `run:`
blocks print. So no error is final: it stands until a line shows that the run has gone on.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

from tailrace.progress.snapshot import MAX_TEXT

_MAX_LENGTH = 3 * MAX_TEXT
_OF_ONE_JOB = r"RuleException:$|(?:Missing|Improper)OutputException\b"
_SNAKEMAKES_OWN = (
    r"\w*(?:Error|Exception) in (?:file|line|rule) .*[:.]$"
    r"|(?:\w+Exception|Workflow\w*Error|\w*WildcardError):$|BUG: Out of jobs"
)
_TRACEBACK = "Traceback (most recent call last):"
_ANY_PROGRAMS = rf"\w*(?:Error|Exception):$|Error: |{re.escape(_TRACEBACK)}$"
FIRST_LINE = f"{_OF_ONE_JOB}|{_SNAKEMAKES_OWN}|{_ANY_PROGRAMS}"
_FRAME_OF_SNAKEMAKE = re.compile(r'File ".*/snakemake/(?:cli|api|__init__)\.py"')
_LAST_LINE_OF_TRACEBACK = re.compile(r"[\w.]*(?:Error|Exception)\b")


class Origin(Enum):
    ONE_JOB = auto()  #: The run may outlive it, with `--keep-going` or `--retries`.
    SNAKEMAKE = auto()
    UNKNOWN = auto()  #: A job may have printed it.


@dataclass
class LoggedError:
    origin: Origin
    text: str
    _is_complete: bool = False

    @classmethod
    def opened_by(cls, line: str, previous: LoggedError | None) -> LoggedError:
        """The error that a line matching `FIRST_LINE` begins, or the previous one if it is part of that."""
        if re.match(_OF_ONE_JOB, line):
            origin = Origin.ONE_JOB
        else:
            origin = Origin.SNAKEMAKE if re.match(_SNAKEMAKES_OWN, line) else Origin.UNKNOWN
        # Python's own error follows a RuleException on the next line, in the form of one of Snakemake's.
        if previous and (origin is Origin.UNKNOWN or previous.text == "RuleException:"):
            previous.add(line)
            return previous
        return cls(origin, line[:_MAX_LENGTH])

    @property
    def may_precede_job_ends(self) -> bool:
        """Before version 7, the jobs that were running at a fatal error still log their ends after it."""
        return self.origin is Origin.SNAKEMAKE and bool(re.match(r"\w+Exception in line ", self.text))

    def add(self, line: str) -> None:
        if self.text == _TRACEBACK:  # Only the line after the frames says what went wrong.
            if _FRAME_OF_SNAKEMAKE.match(line):
                self.origin = Origin.SNAKEMAKE
            elif _LAST_LINE_OF_TRACEBACK.match(line):
                self.text, self._is_complete = line[:_MAX_LENGTH], True
        elif line and not self._is_complete:
            self.text = f"{self.text} {line}"[:_MAX_LENGTH]
