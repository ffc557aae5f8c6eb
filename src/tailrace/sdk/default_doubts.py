"""The doubts that every pipeline has, about lost rows and about files that are unread, empty or repeated."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tailrace.sdk.contract import InputFile, Job, Pipeline
from tailrace.sdk.copies import have_same_content, possible_copies
from tailrace.sdk.doubts import ACCEPT_ALL, Doubt
from tailrace.sdk.errors import UsageError, one_line, shown
from tailrace.sdk.storage.locations import FileInfo, checksum, read_range
from tailrace.sdk.summary import Summary, counted, label

KINDS = {
    "lost-rows": "Over 5 % of the rows were set aside, other than by a filter of yours or as repeats.",
    "unread-files": "Data files are unread or empty, and they are over 5 % of the files or of the bytes.",
    "repeated-files": "Inputs are copies of others, and one is over 64 KiB or they are 5 % of the bytes."
    " Or a file differs from the compressed one beside it.",
    "fewer-rows": "A rerun is empty, or has over a tenth fewer rows from less input or equal options.",
    "small-input": "A new partition's input is under a fifth of the lower quartile of the 28 before it,"
    " given at least three.",
    "missing-sources": "A partition that a roll-up or a feed with several sources reads is failed, held or"
    " absent.",
}

_TOLERATED_SHARE = 0.05
#: Small files may be equal by chance, as in a corpus with a file for each document.
_EQUAL_BY_CHANCE_BYTES = 64 << 10
_HEAD_BYTES = 4096
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|citation|checksums?|(md5|sha\d*)sums?)(\.\w+)?"
    r"|.*\.(md5|sha\d*|crc|sig|asc|done|ok)|desktop\.ini|tailrace\.ya?ml",
    re.IGNORECASE,
)


def check_accept(pipeline: Pipeline[Any], accept: Iterable[str]) -> None:
    """Refuse a mistyped kind. A pipeline that declares no kinds may raise any, so nothing can be checked."""
    known = sorted(
        {*KINDS, *pipeline.doubts, *(pipeline.rollup.doubts if pipeline.rollup else ()), ACCEPT_ALL}
    )
    unknown = [kind for kind in accept if kind not in known]
    if unknown and pipeline.doubts:
        close = difflib.get_close_matches(unknown[0], known, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"The kinds are: {', '.join(known)}."
        raise UsageError(f"accept: {pipeline.name} has no doubt of the kind {shown(unknown[0])}. {advice}")


def with_default_doubts(pipeline: Pipeline[Any], job: Job[Any], summary: Summary) -> Summary:
    """Add the doubts of every pipeline, and the warning about unread files that are too few for a doubt."""
    read = job.paths_read()
    for first, second in possible_copies([*job.inputs, *job.unread]) if job.unread else []:
        paths = {str(first.path), str(second.path)}
        if len(paths & read) == 1 and have_same_content(first, second):
            read |= paths
    unread = [
        file for file in job.unread if str(file.path) not in read and not _is_side_file(pipeline, file.name)
    ]
    about_files = list(_unread_files(job.inputs, unread, summary))
    doubts = [*summary.doubts, *lost_rows(summary), *about_files]
    # Two of another feed's datasets may well have a file in common, and each has passed its own checks.
    doubts += () if job.sources else _repeated_files(job.inputs)
    warnings = list(summary.warnings)
    if unread and not about_files:
        subject = "1 file was" if len(unread) == 1 else f"{len(unread):,} files were"
        warnings.append(f"{subject} not recognised as input, and not read: {_listed(unread)}")
    return replace(summary, doubts=list(dict.fromkeys(doubts)), warnings=list(dict.fromkeys(warnings)))


def too_much_is_unread(
    pipeline: Pipeline[Any], inputs: Sequence[FileInfo], unread: Sequence[FileInfo]
) -> bool:
    """Whether the files that the pipeline does not recognise are enough for a doubt."""
    data = [file for file in unread if not _is_side_file(pipeline, file.name)]
    return bool(data) and any(_unread_files(inputs, data, Summary("", 0, 0)))


def _is_side_file(pipeline: Pipeline[Any], name: str) -> bool:
    return bool(_SIDE_FILE.fullmatch(name.rpartition("/")[2])) or pipeline.is_side_file(name)


def lost_rows(summary: Summary) -> Iterator[Doubt]:
    lost = {reason: n for reason, n in summary.set_aside.items() if n and reason not in summary.on_purpose}
    total = sum(lost.values())
    if total > _TOLERATED_SHARE * summary.rows_in:
        reasons = ", ".join(f"{count:,} {label(reason)}" for reason, count in lost.items())
        yield Doubt(
            "lost-rows",
            f"{total:,} of {counted(summary.rows_in, summary.unit)} ({100 * total / summary.rows_in:.3g} %)"
            f" would be lost: {reasons}. Fix the input, or the option that sets them aside.",
        )


def _unread_files(
    inputs: Sequence[FileInfo], unrecognised: Sequence[FileInfo], summary: Summary
) -> Iterator[Doubt]:
    skipped = set(summary.details.get("unread_files") or ())
    missed = [*unrecognised, *(file for file in inputs if not file.size or file.name in skipped)]
    files = [*inputs, *unrecognised]
    missed_bytes, all_bytes = (sum(file.size for file in group) for group in (missed, files))
    if len(missed) > _TOLERATED_SHARE * len(files) or missed_bytes > _TOLERATED_SHARE * all_bytes:
        yield Doubt(
            "unread-files",
            f"{len(missed):,} of {counted(len(files), 'files')} ({missed_bytes:,} of {all_bytes:,} bytes)"
            f" would be unread or empty: {_listed(missed)}. Fix or rename them, or move them away.",
        )


def _repeated_files(inputs: Sequence[InputFile]) -> Iterator[Doubt]:
    if pairs := possible_copies(inputs):  # Those with equal content were left out of the inputs.
        kept, copy = (one_line(file.name) for file in pairs[0])
        yield Doubt(
            "repeated-files",
            f"{counted(len(pairs), 'files')} may be counted twice: {copy} is named as a compressed copy of"
            f" {kept}, but their contents differ. Remove the one that is cut short or outdated.",
        )
    groups: list[list[InputFile]] = [[file for file in inputs if file.size]]
    keys = (
        lambda file: file.size,
        lambda file: file.checksum or read_range(file.path, 0, min(file.size, _HEAD_BYTES)),
        lambda file: file.checksum or file.size <= _HEAD_BYTES or checksum(file.path),
    )
    for key in keys:  # Each costs more than the one before, and has fewer files left to tell apart.
        alike = defaultdict(list)
        for number, group in enumerate(groups):
            for file in group:
                alike[number, key(file)].append(file)
        groups = [group for group in alike.values() if len(group) > 1]
    repeats = [file for group in groups for file in group[1:]]
    is_much = sum(file.size for file in repeats) > _TOLERATED_SHARE * sum(file.size for file in inputs)
    if is_much or any(file.size > _EQUAL_BY_CHANCE_BYTES for file in repeats):
        first, second = max(groups, key=lambda group: group[0].size)[:2]
        yield Doubt(
            "repeated-files",
            f"{counted(len(repeats), 'files')} would be counted twice: {one_line(second.name)} has the same"
            f" content as {one_line(first.name)}. Remove the copies.",
        )


def _listed(files: Sequence[FileInfo]) -> str:
    more = f" and {len(files) - 10:,} more" if len(files) > 10 else ""
    return one_line(", ".join(file.name for file in files[:10])) + more
