"""The aligner's index of a reference: the one beside it, the cached one, or a new one."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from tailrace.genomics.aligner.bwa_index import SUFFIXES, beside, complete_prefixes, is_index_of
from tailrace.genomics.aligner.programs import INDEX_PREFIX, Bwa, Program
from tailrace.sdk import InputError, TailraceError, local_copy
from tailrace.sdk.compressed import compression_of, open_decompressed
from tailrace.sdk.contract import InputFile
from tailrace.sdk.storage.atomic import atomic_folder, copy_file, locked, write_bytes
from tailrace.sdk.storage.locations import (
    COPY_BYTES,
    Location,
    absolute,
    checksum,
    file_info,
    list_files,
    open_read,
    read_range,
)
from tailrace.sdk.storage.stored import Stored

log = logging.getLogger(__name__)

_RECORD = "index.json"
_BESIDE, _CACHED = "beside", "cached"
_WORTH_REMEMBERING_BYTES = 16 << 20


class _Record(Stored):
    """Written last, when an index is complete: the size and the XXH3-128 digest of each of its files."""

    files: dict[str, tuple[int, str]]


def user_cache() -> Path:
    """For the direct command, which has no workspace."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tailrace", "genomics")


@dataclass
class Indexes:
    """Finds or builds the indexes of one reference."""

    reference: Location
    cache: Location
    scratch: Path
    threads: int = 1
    #: The reference as the run found it, with its checksum.
    tracked: InputFile | None = None
    #: A folder that a run's tasks share. The first notes there which index it checked, and the others use it.
    notes: Location | None = None
    alternates: Location | None = None  #: bwa's .alt file.
    _found: dict[str, Path] = field(default_factory=dict)

    def prefix(self, program: Program) -> Path:
        """The local path that the index's files start with."""
        variant = re.sub(r"[^\w.-]", "_", "".join([program.name, *program.index_arguments]))
        if variant not in self._found:
            program.path  # noqa: B018  # A missing program is named before the reference is read.
            self._found[variant] = self._as_local(program, self._choose(program, variant))
        return self._found[variant]

    def _choose(self, program: Program, variant: str) -> Location:
        note = self.notes / f"{variant}.checked" if self.notes else None
        noted = note.read_bytes().decode() if note and note.exists() else None
        if noted and noted != _CACHED:
            return beside(self.reference, noted.removeprefix(_BESIDE))
        own = self._beside_reference() if isinstance(program, Bwa) and not noted else None
        prefix = own or self._cached(program, variant, is_checked=bool(noted))
        if note and not noted:
            found = _BESIDE + own.name.removeprefix(self.reference.name) if own else _CACHED
            write_bytes(note, found.encode(), durable=False)
        return prefix

    def _beside_reference(self) -> Location | None:
        """Comparing a large genome takes a while, so a match is remembered until one of the files changes."""
        for prefix in complete_prefixes(self.reference):
            files = [self.reference, *(beside(prefix, suffix) for suffix in SUFFIXES)]
            state = [(str(absolute(file.path)), file.size, file.stamp) for file in map(file_info, files)]
            key = xxhash.xxh3_128_hexdigest(ascii([state, self.tracked and self.tracked.checksum]).encode())
            match = self.cache / "bwa-matches" / key
            if match.exists():
                return prefix
            if is_index_of(prefix, self.reference):
                if file_info(self.reference).size >= _WORTH_REMEMBERING_BYTES:
                    with suppress(OSError):  # With a cache that cannot be written, it is compared again.
                        write_bytes(match, b"", durable=False)
                return prefix
            log.warning("The bwa index beside %s was made from other bases, and is not used.", self.reference)
        return None

    def _cached(self, program: Program, variant: str, *, is_checked: bool) -> Location:
        digest = (self.tracked and self.tracked.checksum) or checksum(self.reference)
        folder = self.cache / f"{variant}-{digest}"
        if _is_whole(folder, read_files=not is_checked):
            return folder / INDEX_PREFIX
        with locked(folder.with_name(f".{folder.name}.lock")) if isinstance(folder, Path) else nullcontext():
            if not _is_whole(folder, read_files=True):  # Another process may have built it meanwhile.
                self._build(program, folder, digest)
        return folder / INDEX_PREFIX

    def _build(self, program: Program, folder: Location, digest: str) -> None:
        with open_decompressed(self.reference) as text:
            if not text.read(4096).lstrip().startswith(b">"):
                raise InputError(self.reference, "not a FASTA file, which starts with >.", "line 1")
        if (folder / _RECORD).exists():
            log.warning("The index in %s has changed since it was built, so it is built again.", folder)
        log.info("Building %s's index of %s, to keep in %s.", program.name, self.reference, folder)
        with local_copy(self.reference) as fasta, atomic_folder(folder) as new:
            command = program.index_command(self._readable(fasta), new / INDEX_PREFIX, self.threads)
            result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
            if result.returncode:
                message = result.stderr.decode(errors="replace").strip()[-300:]
                cause = "It was killed, perhaps for want of memory." if result.returncode < 0 else message
                raise TailraceError(f"{self.reference}: {program.name} could not index it. {cause}")
            # The index is filed under the checksum, so the bytes that were indexed must still have it.
            InputFile(**vars(file_info(self.reference)), checksum=digest).check_content(checksum(fasta))
            files = {file.name: (file.size, _digest(file.path)) for file in list_files(new)}
        _Record(files=files).write(folder / _RECORD)

    def _readable(self, fasta: Path) -> Path:
        """The aligners read plain text and gzip, and no other compression."""
        if compression_of(read_range(fasta, 0, 16)) in (None, "gzip"):
            return fasta.absolute()
        with open_decompressed(fasta) as text, (self.scratch / "reference.fa").open("wb") as plain:
            shutil.copyfileobj(text, plain, COPY_BYTES)
        return self.scratch / "reference.fa"

    def _as_local(self, program: Program, prefix: Location) -> Path:
        """Fetch an index from an object store. bwa's is linked, so that it finds the files that we chose."""
        if isinstance(program, Bwa):
            files = {INDEX_PREFIX + suffix: beside(prefix, suffix) for suffix in SUFFIXES}
            files |= {f"{INDEX_PREFIX}.alt": self.alternates} if self.alternates else {}
        elif isinstance(prefix, Path):
            return prefix.absolute()
        else:
            files = {file.name: file.path for file in list_files(prefix.parent)}
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, source in files.items():
            if isinstance(source, Path):
                (folder / name).symlink_to(source.absolute())
            else:
                copy_file(source, folder / name)
        return folder / INDEX_PREFIX


def _digest(path: Location) -> str:
    with open_read(path) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def _is_whole(folder: Location, *, read_files: bool) -> bool:
    """Whether a cached index has the files that were recorded: by their sizes, or by their content too."""
    with suppress(InputError, FileNotFoundError):
        record = _Record.read(folder / _RECORD)
        return record is not None and all(
            file_info(folder / name).size == size and (not read_files or _digest(folder / name) == digest)
            for name, (size, digest) in record.files.items()
        )
    return False
