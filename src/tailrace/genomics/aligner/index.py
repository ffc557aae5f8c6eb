"""bwa's index of a reference: the one beside it, the cached one, or a new one."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from tailrace.sdk import InputError, TailraceError, UsageError, local_copy
from tailrace.sdk.storage import (
    COPY_BYTES,
    Location,
    atomic_folder,
    checksum,
    copy_file,
    file_info,
    locked,
    write_bytes,
)
from tailrace.sdk.text import open_decompressed

log = logging.getLogger(__name__)

_SUFFIXES = (".amb", ".ann", ".bwt", ".pac", ".sa")
_PREFIX, _COMPLETE = "reference", "complete"
#: An index may be this much older than its FASTA file, as after copying, if their contigs agree.
_COPYING_SECONDS = 3600


def bwa_program() -> str:
    program = shutil.which("bwa")
    if program is None:
        raise UsageError(
            "aligning needs the bwa program, which is not on PATH. Install it with one of:"
            " `apt install bwa`, `brew install bwa`, `conda install -c bioconda bwa`."
        )
    return program


def user_cache() -> Path:
    """For the direct command, which has no workspace."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tailrace", "genomics")


def local_index(reference: Location, cache: Location, scratch: Path, digest: str = "") -> Path:
    """The prefix to give bwa. `digest` is the reference's SHA-256, if it is known."""
    bwa_program()
    prefix = (
        reference
        if _has_index(reference)
        else _cached(reference, cache / "bwa-1" / (digest or checksum(reference)))
    )
    alternates = _beside(reference, ".alt")
    if isinstance(prefix, Path) and (prefix == reference or not alternates.exists()):
        return prefix.absolute()
    local = scratch / "bwa" / _PREFIX
    local.parent.mkdir(exist_ok=True)
    for suffix in (*_SUFFIXES, ".alt"):
        source, target = alternates if suffix == ".alt" else _beside(prefix, suffix), Path(f"{local}{suffix}")
        if source.exists() and not target.exists():
            target.symlink_to(source.absolute()) if isinstance(source, Path) else copy_file(source, target)
    return local


def _beside(path: Location, suffix: str) -> Location:
    return path.with_name(path.name + suffix)


def _has_index(reference: Location) -> bool:
    if not reference.is_file():
        raise InputError(reference, "no such file. The reference is a FASTA file.")
    files = [_beside(reference, suffix) for suffix in _SUFFIXES]
    if not all(file.exists() for file in files):
        return False
    older_by = file_info(reference).modified - file_info(files[0]).modified
    if older_by > _COPYING_SECONDS or (older_by > 0 and _indexed_contigs(reference) != _contigs(reference)):
        log.warning("%s is newer than the bwa index beside it, so that index is not used.", reference)
        return False
    return True


def _indexed_contigs(reference: Location) -> list[tuple[bytes, int]]:
    """After its first line, `.ann` has two for each contig: `gi name comment` and `offset length gaps`."""
    text = _beside(reference, ".ann").read_bytes()
    return [(name, int(size)) for name, size in re.findall(rb"\n\d+ (\S+).*\n\d+ (\d+) \d+(?=\n)", text)]


def _contigs(reference: Location) -> list[tuple[bytes, int]]:
    contigs: list[tuple[bytes, int]] = []
    with open_decompressed(reference) as fasta:
        while block := fasta.read(COPY_BYTES) + fasta.readline():
            for number, piece in enumerate((b"\n" + block).split(b"\n>")):
                title, _, bases = piece.partition(b"\n")
                if number:
                    contigs.append((b"".join(title.split()[:1]), 0))
                if contigs:
                    contigs[-1] = contigs[-1][0], contigs[-1][1] + len(bases.translate(None, b"\r\n"))
    return contigs


def _cached(reference: Location, folder: Location) -> Location:
    if isinstance(folder, Path):
        with locked(folder.with_name(f".{folder.name}.lock")):
            _build_if_missing(reference, folder)
    else:
        _build_if_missing(reference, folder)
    return folder / _PREFIX


def _build_if_missing(reference: Location, folder: Location) -> None:
    if all((folder / name).exists() for name in (_COMPLETE, *(_PREFIX + suffix for suffix in _SUFFIXES))):
        return
    with open_decompressed(reference) as text:
        if not text.read(4096).lstrip().startswith(b">"):
            raise InputError(reference, "not a FASTA file, which starts with >.", "line 1")
    log.info("Building bwa's index of %s, to keep in %s.", reference, folder)
    with local_copy(reference) as fasta, atomic_folder(folder) as new:
        command = [bwa_program(), "index", "-p", str(new / _PREFIX), str(fasta.absolute())]
        result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        if result.returncode:
            message = result.stderr.decode(errors="replace").strip()[-300:]
            raise TailraceError(f"{reference}: bwa index failed with status {result.returncode}: {message}")
    write_bytes(folder / _COMPLETE, b"")
