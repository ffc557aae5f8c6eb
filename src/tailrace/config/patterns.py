"""A feed's `input`: a path with globs and a place for the partition, such as `/in/{date:%Y/%m}/*.csv`."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from tailrace.config.periods import Period, Unit
from tailrace.sdk.errors import shown

_PARTITION = "%P"  # Stands for {partition} among strftime's directives.
_DIRECTIVES = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": r"\d\d",
    "%d": r"\d\d",
    "%H": r"\d\d",
    "%G": r"\d{4}",
    "%V": r"\d\d",
    "%j": r"\d{3}",
    "%b": "[A-Za-z]{3}",
    "%B": "[A-Za-z]{3,9}",
    _PARTITION: r"[^.].*?",
}
_TOKEN = re.compile(r"(%.?|\*|\?|\[!?\]?[^\]]*\])")


def has_glob(text: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", text))


@dataclass(frozen=True)
class Pattern:
    root: str  #: The leading folders, which hold no glob and are the same for every partition.
    steps: tuple[str, ...]  #: The names below it, with strftime's directives for the placeholders.

    @classmethod
    def parse(cls, text: str) -> Pattern:
        """Raises ValueError, with the cause, for a pattern that cannot tell partitions apart."""
        names = "".join(_with_directives(text)).rstrip("/").split("/")
        used = set(re.findall("%.?", "/".join(names))) - {"%%"}
        if unknown := used - _DIRECTIVES.keys():
            known = " ".join(directive for directive in _DIRECTIVES if directive != _PARTITION)
            raise ValueError(f"{min(unknown)} cannot be used in a date. Use {known}, and * for minutes")
        if used != {_PARTITION} and not _unit_named_by(used):
            raise ValueError(
                "it needs either {partition}, or a whole period such as {date}, {date:%Y/%m/%d/%H},"
                " {date:%G-W%V} or {date:%Y/%m}"
            )
        if "**" in names[: _last_placeholder(names)]:
            raise ValueError(
                "** before the date or partition would walk the whole tree. Use * for each level"
            )
        if names.count("**") > 1:
            raise ValueError("** may appear only once")
        if re.search(rf"[*?]{_PARTITION}|{_PARTITION}[*?]", "/".join(names)):
            raise ValueError(
                "{partition} stands right beside a glob, so its end cannot be told."
                " Put a sign such as _ between"
            )
        first = next(n for n, name in enumerate(names) if _has_placeholder(name) or has_glob(name))
        root = "".join(f"{name}/" for name in names[:first]).replace("%%", "%")
        return cls(root or ".", tuple(names[first:]))

    @property
    def unit(self) -> Unit | None:
        """The period that its date names. None if it has `{partition}`."""
        return _unit_named_by(set(re.findall("%.", "/".join(self.steps))))

    @property
    def naming_steps(self) -> tuple[str, ...]:
        """The steps that must be listed to learn which partitions there are."""
        return self.steps[: _last_placeholder(self.steps) + 1]

    def steps_for(self, partition: str, period: Period) -> list[str] | None:
        """The names and globs of one partition. None if the pattern is dated and the partition is not."""
        start = period.start(partition) if period.has(partition) else None
        if self.unit and start is None:
            return None

        def fill(match: re.Match[str]) -> str:
            return partition if match[0] == _PARTITION else start.strftime(match[0]) if start else "%"

        return [re.sub("%.", fill, step) for step in self.steps]


def match_step(step: str, names: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The names that fit a step, each with the text that stands for each of its directives."""
    directives, parts = [], []
    for token in filter(None, _TOKEN.split(step)):
        if token in _DIRECTIVES:
            directives.append(token)
            parts.append(f"({_DIRECTIVES[token]})")
        elif token.startswith("[") and token.endswith("]"):
            parts.append("[^" + token[2:] if token[1] == "!" else token)
        else:
            parts.append({"*": ".*?", "?": ".", "%%": "%"}.get(token) or re.escape(token))
    expression = re.compile("".join(parts), re.ASCII | re.DOTALL)
    for name in names:
        if not name.startswith(".") and (match := expression.fullmatch(name)):
            yield name, dict(zip(directives, match.groups(), strict=True))


def partition_of(fields: dict[str, str], period: Period) -> str | None:
    """The partition that a path's fields name. None for a date that does not exist."""
    if _PARTITION in fields:
        return fields[_PARTITION]
    fields = fields | {"%u": "1"} if "%V" in fields else fields  # A week is parsed only with a weekday.
    try:
        return period.at(datetime.strptime(" ".join(fields.values()), " ".join(fields)))
    except ValueError:
        return None


def _unit_named_by(directives: set[str]) -> Unit | None:
    has_year, has_month = directives & {"%Y", "%y"}, directives & {"%m", "%b", "%B"}
    if _PARTITION in directives:
        return None
    if directives & {"%G", "%V"}:
        return "week" if directives - {"%%"} == {"%G", "%V"} else None
    if has_year and ("%j" in directives or (has_month and "%d" in directives)):
        return "hour" if "%H" in directives else "day"
    return "month" if has_year and has_month and "%H" not in directives else None


def _with_directives(text: str) -> Iterator[str]:
    for literal, field, date_format, _ in string.Formatter().parse(text):
        yield literal.replace("%", "%%")
        if field == "date":
            yield (date_format or "%F").replace("%F", "%Y-%m-%d")
        elif field == "partition" and not date_format:
            yield _PARTITION
        elif field is not None:
            raise ValueError(
                f"{shown('{' + field + '}')} is none of {{date}}, {{date:FORMAT}} and {{partition}}"
            )


def _has_placeholder(name: str) -> bool:
    return "%" in name.replace("%%", "")


def _last_placeholder(names: list[str] | tuple[str, ...]) -> int:
    return max(number for number, name in enumerate(names) if _has_placeholder(name))
