"""What a log says about files: the targets of failed jobs, and the outputs that a cleaning deleted.

Half of a log's lines are about files, and they matter only once a run has ended badly or was cleaned. So the
polls skip them, and these functions read the log a second time when that happens.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from tailrace.progress.tail import Tail
from tailrace.sdk.storage.locations import Location

_EXPECTED, _EXISTS, _DELETED = b"1", b"2", b"4"
_FILE = rb"# FILE[ \t]+\d+[ \t]+(?P<name>.+)[ \t]+(?P<state>\d)[ \t]+\d+[ \t]*$"
_FILE_LINE = re.compile(_FILE)
_FILE_OR_MARKER = re.compile(
    rb"^[ \t]*(?:" + _FILE + rb"|#[ \t]*(?P<marker>STARTED|COMPLETED|FAILED|ABORTED)\b)", re.MULTILINE
)
_LOOK_BACK = 1 << 16  # Bytes before a job's start in which its targets are looked for.


def targets_of(path: Location, nodes: Collection[int]) -> dict[int, list[str]]:
    """The files that each of the nodes was to make, where the log tells."""
    ids = b"|".join(b"%d" % node for node in nodes)
    pattern = re.compile(rb"\n[ \t]*(?:# TARGETS[ \t]+(%b)[ \t](.*)|\d+[ \t]+(%b)[ \t]+1[ \t])" % (ids, ids))
    listed: dict[int, list[bytes]] = {}
    announced: dict[int, list[bytes]] = {}
    before = b""
    for _, block in Tail(path).read():
        text = before + b"\n" + block
        for match in pattern.finditer(text, len(before)):
            if match[1]:
                listed[int(match[1])] = match[2].strip().split(b"\t")
            else:
                announced[int(match[3])] = _expected_before(text, match.start())
        before = text[-_LOOK_BACK:]
    found = announced | listed
    return {node: [name.decode(errors="replace") for name in names if name] for node, names in found.items()}


def _expected_before(text: bytes, position: int) -> list[bytes]:
    """Makeflow logs each target of a job as expected, just before it logs that the job is running."""
    names = []
    for line in reversed(text[max(position - _LOOK_BACK, 0) : position].split(b"\n")):
        if not (line := line.strip()):
            continue
        if not (file := _FILE_LINE.match(line)) or file["state"] != _EXPECTED:
            break
        names.append(file["name"])
    return names[::-1]


def cleaned_outputs(path: Location) -> list[str] | None:
    """The results that were deleted between attempts and not made again. None if the log names no files.

    Makeflow marks a file as no longer needed once other jobs have used it. A file that never got that mark is
    a result, and `--clean=intermediates` leaves it alone.
    """
    results: set[bytes] = set()
    deleted: dict[bytes, None] = {}
    is_in_attempt = has_files = False
    for _, block in Tail(path).read():
        for name, state, marker in _FILE_OR_MARKER.findall(block):
            if marker:
                is_in_attempt = marker == b"STARTED"
            elif state == _EXISTS:
                has_files = True
                results.add(name)
                deleted.pop(name, None)
            elif name in results:
                results.remove(name)
                if state == _DELETED and not is_in_attempt:
                    deleted[name] = None
    return [name.decode(errors="replace") for name in deleted] if has_files else None
