"""The syntax of a makeflow log: blocks of lines in, records out. Node events are parsed in bulk."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tailrace.progress.makeflow.commands import CommandFolder
from tailrace.progress.snapshot import ABORTED, MAX_JOBS
from tailrace.sdk.errors import InputError, shown

#: The columns of a node event. The six counts run from `COUNTS` to the end.
TIME, NODE, STATE, JOB_ID, COUNTS = range(5)
_COLUMNS = 10

# Each pattern begins with the line ending before it, since `re` finds a literal prefix far faster than `^`.
_INDENT = re.compile(rb"\n[ \t]+")
_COMMENT = re.compile(rb"\n#.*")
_MARKER = re.compile(rb"\n#[ \t]*(STARTED|COMPLETED|FAILED|ABORTED)\b(.*)")
_STRUCTURE = re.compile(rb"\n# (NODE|CATEGORY|SYMBOL|PARENTS)[ \t]+(\S*)[ \t]?(.*)")
# A node's seven lines as makeflow writes them today. One match is several times faster than seven.
_USUAL_NODE = re.compile(
    rb"\n# NODE\t(\d{1,7})\t(.*)\n# CATEGORY\t\1\t(.*)\n# SYMBOL\t\1\t.*\n# PARENTS\t\1((?:\t\d{1,7})*+)"
    rb"\n# SOURCES.*\n# TARGETS.*\n# COMMAND.*"
)
_LAST_TIMED_COMMENT = re.compile(
    rb"(?s:.*)\n# (?:FILE|GC|CACHE|MOUNT|ALLOC|EVENT|\d [^\n]*)[ \t](\d{9,17})\s"
)
_TIME = re.compile(rb"\s*\d{1,17}\s*")

# Smaller times are seconds. Read as seconds this is in the year 5138, and as microseconds in January 1970.
_FIRST_MICROSECOND = 10**11
_END_OF_TIME = 10**17


@dataclass(frozen=True)
class Marker:
    name: str
    time: float


@dataclass
class Section:
    """The lines up to and including a marker, or up to the end of a block."""

    events: NDArray[np.int64]
    commands: dict[int, bytes] = field(default_factory=dict)
    categories: dict[int, bytes] = field(default_factory=dict)
    parents: dict[int, tuple[int, ...]] = field(default_factory=dict)
    last_comment_time: float = 0.0
    marker: Marker | None = None


class _Malformed(Exception):
    pass


def to_seconds(times: NDArray[np.int64] | int) -> NDArray[np.float64]:
    """Makeflow wrote whole seconds up to version 3.2, and microseconds since."""
    return np.where(times < _FIRST_MICROSECOND, times, times / 1e6)


class RecordReader:
    """Parses the blocks of one log, in order."""

    def __init__(self, file: object) -> None:
        self._file, self._commands = file, CommandFolder(file)

    def parse(self, first_line: int, block: bytes) -> Iterator[Section]:
        """Parse whole lines. The first malformed one raises an error that gives its number."""
        held = self._commands.lines_held  # They come out ahead of this block's own lines.
        block = self._commands.fold(first_line, _INDENT.sub(b"\n", b"\n" + block)[1:])
        try:
            yield from _sections(block)
        except _Malformed:
            index, line, cause = _first_fault(io.BytesIO(block).readlines())
            text = shown(line.strip()[:200].decode(errors="replace"), 80)
            raise InputError(self._file, f"{cause}: {text}.", f"line {first_line - held + index}") from None


def _first_fault(lines: list[bytes]) -> tuple[int, bytes, str]:
    """Find the bad line by bisection, so that no second parser has to agree with the bulk one."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _fault(b"".join(lines[low:middle])) else (middle, high)
    return low, lines[low], _fault(lines[low])


def _fault(block: bytes) -> str:
    try:
        for _ in _sections(block):
            pass
    except _Malformed as fault:
        return str(fault)
    return ""


def _sections(block: bytes) -> Iterator[Section]:
    text, position = b"\n" + block, 0
    for match in _MARKER.finditer(text):
        section = _section(text[position : match.start() + 1])
        if not _TIME.fullmatch(match[2]):
            raise _Malformed("expected one time after the marker")
        section.marker = Marker(match[1].decode(), float(to_seconds(int(match[2]))))
        yield section
        position = match.end()
    yield _section(text[position:])


def _section(text: bytes) -> Section:
    pieces = _USUAL_NODE.split(text)
    rest = b"".join(pieces[::5])
    section = Section(_events(_COMMENT.sub(b"", rest)))
    if timed := _LAST_TIMED_COMMENT.match(rest):
        section.last_comment_time = float(to_seconds(int(timed[1])))
    parent_lists: dict[int, bytes] = {}
    for kind, number, value in _STRUCTURE.findall(rest):
        node = _node_id(number)
        if kind == b"NODE":
            section.commands[node] = value
        elif kind == b"PARENTS":
            parent_lists[node] = value
        elif kind == b"CATEGORY" or node not in section.categories:
            section.categories[node] = value
    usual_nodes = list(map(int, pieces[1::5]))
    section.commands.update(zip(usual_nodes, pieces[2::5], strict=True))
    section.categories.update(zip(usual_nodes, pieces[3::5], strict=True))
    parent_lists.update(zip(usual_nodes, pieces[4::5], strict=True))
    # The jobs after a barrier all repeat one long list, so each distinct list is parsed once.
    parsed = {value: tuple(set(map(_node_id, value.split()))) for value in set(parent_lists.values())}
    section.parents = {node: parsed[value] for node, value in parent_lists.items()}
    return section


def _node_id(text: bytes) -> int:
    if text.isdigit() and len(text) < 10 and (node := int(text)) < MAX_JOBS:
        return node
    raise _Malformed(f"expected node ids below {MAX_JOBS:,}")


def _events(text: bytes) -> NDArray[np.int64]:
    if not text.decode("latin-1").strip():
        return np.empty((0, _COLUMNS), np.int64)
    not_an_event = _Malformed("expected a makeflow event (ten integers) or a line that starts with #")
    try:
        events = np.loadtxt(io.BytesIO(text), np.int64, comments=None, ndmin=2, encoding="latin-1")
    except ValueError:
        raise not_an_event from None
    if events.shape[1] != _COLUMNS:
        raise not_an_event
    counts, total = events[:, COUNTS:-1], events[:, -1]
    checks = {
        "the time is out of range": _within(events[:, TIME], _END_OF_TIME),
        f"a count is not between 0 and the limit of {MAX_JOBS:,}": _within(events[:, COUNTS:], MAX_JOBS + 1),
        "the five counts do not add up to the total": (counts.sum(axis=1) == total).all(),
        "the node id is not below the total": _within(events[:, NODE], total),
        "the state is not between 0 and 4": _within(events[:, STATE], ABORTED + 1),
    }
    for cause, passed in checks.items():
        if not passed:
            raise _Malformed(cause)
    return events


def _within(values: NDArray[np.int64], end: NDArray[np.int64] | int) -> bool:
    return bool(((values >= 0) & (values < end)).all())
