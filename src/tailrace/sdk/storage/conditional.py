"""Changes a small object without losing another writer's change, by conditional writes."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from tailrace.sdk.errors import TransientError, UsageError
from tailrace.sdk.storage.conditional_drivers import DRIVERS, Version
from tailrace.sdk.storage.object_stores import http_status

if TYPE_CHECKING:
    from upath import UPath

T = TypeVar("T")

_ATTEMPTS, _PATIENCE_SECONDS = 16, 120
_WRITERS_KEPT = 32
#: The buckets on which this process has seen conditions work, by file system and name.
_trusted: set[tuple[object, str]] = set()


class NoConditionalWrites(UsageError):
    """The store rejects or ignores conditional writes, so two writers could overwrite each other."""

    def __init__(self, file: object, cause: str) -> None:
        self.file, self.cause = str(file), cause
        super().__init__(
            f"{file}: this file cannot be changed safely, because its store lacks conditional writes"
            f" ({cause}). Keep it on a shared disk, or on a store that has them."
        )


class _TryAgain(Exception):
    """The write lost a race, or the store could not say how it ended."""


def update_object(target: UPath, change: Callable[[bytes | None], bytes], *, required: bool) -> bytes:
    """`update_file` for an object store."""
    try:
        return _update_conditionally(target, change)
    except NoConditionalWrites:
        if required:
            raise
    old = _content(target)
    if (new := change(old)) != old:
        target.fs.pipe_file(target.path, new)
    return new


def _update_conditionally(target: UPath, change: Callable[[bytes | None], bytes]) -> bytes:
    if target.protocol not in DRIVERS:
        require_conditions(target)
    writer, new = secrets.token_hex(6), b""

    def attempt() -> bytes:
        nonlocal new
        version, old = _read(target)
        # An earlier attempt did succeed, and only the answer was lost. `change` must not be applied twice.
        if writer in version.writers:
            return new
        new = change(old)
        if new != old:
            require_conditions(target)
            if not _put_if(target, new, Version(version.tag, (writer, *version.writers)[:_WRITERS_KEPT])):
                raise _TryAgain("other writers kept changing it")
        return new

    return _with_retries(target, attempt)


def require_conditions(target: UPath) -> None:
    """Raise `NoConditionalWrites` unless the store that holds `target` honours conditions.

    A store that ignores them reports success, so the only way to know is to try, on an object beside it.
    """
    if target.protocol not in DRIVERS:
        raise NoConditionalWrites(target, f"Tailrace has none for {target.protocol}://")
    if (bucket := (target.fs, target.drive)) not in _trusted:
        if problem := _with_retries(target, lambda: _try_conditions(target.parent)):
            raise NoConditionalWrites(target, problem)
        _trusted.add(bucket)


def _try_conditions(folder: UPath) -> str | None:
    """Return what the store does wrong, judged by what the object holds after each write."""
    trial = folder / f".tailrace-trial-{secrets.token_hex(6)}"
    try:
        _put_if(trial, b"created", Version())
        _put_if(trial, b"created again", Version())
        version, content = _read(trial)
        if content != b"created":
            return "it replaces an object that must be new" if content else "it refuses to create an object"
        _put_if(trial, b"replaced", version)
        _put_if(trial, b"replaced again", version)
        if (content := _content(trial)) == b"replaced again":
            return "it replaces an object that has changed"
        return None if content == b"replaced" else "it refuses to replace an object that has not changed"
    except Exception as error:
        if (status := http_status(error)) not in (400, 405, 501):
            raise
        trial.fs.pipe_file(trial.path, b"plain")  # If this fails too, the condition was not the cause.
        return f"it answers them with status {status}"
    finally:
        with suppress(OSError):  # Failing to tidy up must not hide the outcome.
            trial.fs.rm_file(trial.path)


def _read(target: UPath) -> tuple[Version, bytes | None]:
    try:
        # In this order, a write in between gives a newer content under an older tag, which loses the race.
        return DRIVERS[target.protocol].version(target), target.read_bytes()
    except FileNotFoundError:
        return Version(), None


def _content(target: UPath) -> bytes | None:
    try:
        return target.read_bytes()
    except FileNotFoundError:
        return None


def _put_if(target: UPath, data: bytes, version: Version) -> bool:
    """Write, or return False if the object no longer has that version."""
    try:
        DRIVERS[target.protocol].put_if(target, data, version)
    except Exception as error:
        status = http_status(error)
        # AWS answers 404 if the object was removed meanwhile.
        if status in (404, 412) or isinstance(error, FileExistsError):
            return False
        # The loser of a close race gets 409 from AWS, and sometimes 500 from Ceph.
        if status in (409, 500, 502, 503, 504):
            raise _TryAgain(f"the store kept answering a write with status {status}") from error
        raise
    return True


def _with_retries(target: UPath, attempt: Callable[[], T]) -> T:
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TryAgain),
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_PATIENCE_SECONDS),
        wait=tenacity.wait_random_exponential(0.05, max=5, exp_base=1.6),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except _TryAgain as error:
        raise TransientError(f"{target}: {error}. Try again.") from error
