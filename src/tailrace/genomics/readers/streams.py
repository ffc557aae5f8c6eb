"""Streams of bytes: from files, from pipes, and through other programs."""

from __future__ import annotations

import itertools
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from tailrace.genomics.records.batches import Records
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import COPY_BYTES, Location, file_info, open_read, read_range

T = TypeVar("T")

STANDARD_STREAM = Path("-")
FIRST_CHUNK_BYTES = 128 << 10
_PIPE_BYTES = 1 << 20
_LEADING_READS, _LEADING_BASES = 4000, 1_000_000
_MESSAGE_BYTES = 64 << 10


def is_pipe(path: Location) -> bool:
    """Whether a path can be gone through only once, in order."""
    if not isinstance(path, Path):
        return False
    return path == STANDARD_STREAM or path.is_fifo() or path.is_char_device()


def chunks_of(
    path: Location, meter: Meter | None = None, start: int = 0, end: int | None = None
) -> Iterator[bytes]:
    """A file's bytes. It is not held open, and the first chunk is small: often the header is all we want."""
    size = file_info(path).size
    end, step = min(size, end or size), FIRST_CHUNK_BYTES
    while start < end and (chunk := read_range(path, start, min(end, start + step))):
        if meter:
            meter.advance(len(chunk))
        yield chunk
        start, step = start + len(chunk), min(2 * step, COPY_BYTES if isinstance(path, Path) else 16 << 20)


def chunks_of_pipe(path: Location) -> Iterator[bytes]:
    with os.fdopen(os.dup(0), "rb") if path == STANDARD_STREAM else open_read(path) as pipe:
        yield from iter(lambda: pipe.read(_PIPE_BYTES), b"")


@contextmanager
def through_program(
    command: Sequence[str],
    chunks: Iterable[Any],
    on_exit: Callable[[int, str], None],
    environment: Mapping[str, str] | None = None,
) -> Iterator[Iterator[bytes]]:
    """Feed `chunks` to a program and yield its output.

    Before the output ends, a fault in `chunks` is raised, or else `on_exit` gets the exit status and
    the last of the program's messages. So a failure never passes for a shorter output.
    """
    faults: list[BaseException] = []

    def feed(pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError), pipe:
            try:
                for chunk in chunks:
                    pipe.write(chunk)
            except BrokenPipeError:  # The program has ended, and its status says why.
                raise
            except BaseException as fault:
                faults.append(fault)
                process.kill()  # Otherwise it would take the input so far for the whole.

    def output(pipe: IO[bytes]) -> Iterator[bytes]:
        yield from iter(lambda: pipe.read(_PIPE_BYTES), b"")
        status = process.wait()
        if faults:
            raise faults[0]
        messages.seek(max(0, messages.seek(0, os.SEEK_END) - _MESSAGE_BYTES))
        on_exit(status, messages.read().decode(errors="replace"))

    with tempfile.TemporaryFile() as messages:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=messages, env=environment, pipesize=_PIPE_BYTES
        )
        assert process.stdout is not None
        # A daemon, since it may be waiting on our own standard input when we have to stop.
        threading.Thread(target=feed, args=(process.stdin,), daemon=True).start()
        try:
            yield output(process.stdout)
        finally:
            process.kill()
            process.wait()
            process.stdout.close()


def peeked(items: Iterator[T], default: T) -> tuple[T, Iterator[T]]:
    """The first item, and all of them."""
    first = list(itertools.islice(items, 1))
    return first[0] if first else default, itertools.chain(first, items)


def leading(batches: Iterator[Records]) -> tuple[Records, Iterator[Records]]:
    """The first records, which are the same however the batches are cut, and all batches."""
    taken: list[Records] = []
    count = bases = 0
    while count < _LEADING_READS and bases < _LEADING_BASES and (batch := next(batches, None)) is not None:
        taken.append(batch)
        count, bases = count + len(batch), bases + int(batch[:_LEADING_READS].fields["length"].sum())
    nothing = Records.of(np.zeros(0, np.uint8))
    first = Records.join([batch[:_LEADING_READS] for batch in taken] or [nothing])[:_LEADING_READS]
    enough = int(np.searchsorted(np.cumsum(first.fields["length"]), _LEADING_BASES)) + 1
    return first[:enough], itertools.chain(taken, batches)
