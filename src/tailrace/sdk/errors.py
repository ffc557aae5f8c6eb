"""The error family. Every message says where, what, and what to do next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class TailraceError(Exception):
    """The work failed, and running it again unchanged would fail the same way."""

    exit_status = 1

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take their own arguments, so the default of calling cls(*args) would break.
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[TailraceError], args: tuple[Any, ...]) -> TailraceError:
    error = kind.__new__(kind)
    error.args = args
    return error


class UsageError(TailraceError):
    """An argument, option or setting is wrong, or something that must be installed is not."""

    exit_status = 2


class InputError(TailraceError):
    """A file cannot be used. `place` says where in it, such as `line 7, column cpu_milli`."""

    exit_status = 2

    def __init__(self, file: object, cause: str, place: str | None = None) -> None:
        self.file, self.cause, self.place = str(file), cause, place
        super().__init__(f"{one_line(file)}, {place}: {cause}" if place else f"{one_line(file)}: {cause}")


class InputErrors(InputError):
    """Several errors at once, so that they can be fixed in one go. The attributes are the first one's."""

    def __init__(self, errors: Sequence[InputError], total: int) -> None:
        super().__init__(errors[0].file, errors[0].cause, errors[0].place)
        self.errors, self.total = list(errors), total
        more = [f"... and {total - len(errors):,} more"] if total > len(errors) else []
        self.args = ("\n  ".join([f"{total:,} problems:", *map(str, errors), *more]),)


class TransientError(TailraceError):
    """A temporary error, such as a full disk or a server that is away. Airflow retries the task."""


def explain(error: BaseException) -> str | None:
    """An error in plain words, or None if it is a bug, which needs its traceback."""
    if isinstance(error, TailraceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{one_line(error.filename)}: {error.strerror}." if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Set a lower limit with the memory option, or free some."
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return "the run was stopped before it ended."
    if type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp")):
        return f"the object store failed: {error}"
    return None


def shown(value: object, limit: int = 60) -> str:
    """Quote a user's value for a message: short, on one line, with control characters escaped."""
    text = str(value)
    return repr(text[:limit]) + ("..." if len(text) > limit else "")


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey, keeping line breaks and tabs."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(name: object) -> str:
    """A file's name for a message. A line break in it must not start a line that passes for one of ours."""
    return printable(str(name)).replace("\n", "\\n")
