"""`tailrace compile`: fills the cache of kernels by running commands on the samples."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from tailrace.sdk.cli import say
from tailrace.sdk.compiler.compiling import seconds_compiling
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.scratch import scratch_folder
from tailrace.sdk.threads import map_ordered

# A kernel is compiled for the types that it is called with, so only real runs compile the right code.
# These commands run in order, in a folder that has the part's `samples`. They leave out aligning, since
# an aligner may not be installed.
REHEARSALS = {
    "genomics": [
        "run genomics --input samples/day-1",
        "run genomics --input samples/day-2 --set shards=2",
        "genomics sort samples/day-1/p01-normal_S1_L001.bam -o sorted.bam --write-index",
        "genomics sort sorted.bam -o by-name.bam -n",
        "genomics markdup sorted.bam -o marked.bam",
        "genomics merge sorted.bam marked.bam -o merged.bam",
        "genomics markdup sorted.bam -o optical.bam -d 2500 --barcode-tag RX --accept no-barcodes",
        "genomics flagstat marked.bam",
        "genomics stats marked.bam",
        "genomics index marked.bam",
        "verify marked.bam",
        "genomics convert marked.bam -o marked.agd",
        "genomics convert marked.agd -o again.bam",
        "genomics convert by-name.bam -o reads_R1.fastq -2 reads_R2.fastq",
        "genomics convert reads_R1.fastq -o reads.agd",
        "genomics convert reads_R1.fastq reads_R2.fastq -o reads.bam",
        "genomics convert tagged.fastq -o tagged.bam",
    ],
    "words": [
        "run words --input samples/day-1 --partition 2000-01-01",
        "run words --input samples/day-2 --partition 2000-01-02 --set shards=2",
        "words profile samples/day-1 -o first",
        "words profile samples/day-2 -o second",
        "words profile samples/day-3 -o kit --ngrams 2 --kit-output",
        "words profile kit/words.csv -o from-csv --doc-column 1",
        "words profile page.wet -o from-wet",
        "words merge first second -o merged",
        "words compare first second",
        "words lookup first the",
        "words profile samples/chats -o chats --doc-column messages.content",
        "words find chats river",
        "words profile samples/day-3 -o signed --near-duplicates 0.8 --test-sets samples/day-1/wire.jsonl.gz",
        "words duplicates signed",
        "words clean second -o cleaned --against signed",
        "words shared chats signed",
    ],
    "traces": [
        "run traces --input samples/day-1",
        "run traces --input samples/day-2",
        "run traces --input samples/day-3",
        "traces preprocess -i span.pb -o span --min-nodes 1 --accept all",
    ],
    "pods": ["run pods --input samples/day-1", "pods simulate samples/slurm --policy fgd -o simulated"],
}
_OTLP_SPAN = bytes.fromhex(f"0a29 1227 1225 0a10 {'74' * 16} 1208 {'73' * 8} 39 {'11' * 8}")
_WET_PAGE = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 4\r\n\r\ntext\r\n\r\n"
_TAGGED_FASTQ = "@read RX:Z:ACGT\tXF:f:1.5\nACGT\n+\nIIII\n"


def compile_kernels() -> None:
    """Compile the pipelines' kernels now, so that a first run need not.

    The machine code is kept in the installation, where every user finds it, even if the installation is
    then read-only. If you cannot write there, it is kept in your own cache. $NUMBA_CACHE_DIR names
    another place. Run this again after an upgrade, or on a machine with another kind of processor.

    \b
    Example:
      tailrace compile
    """
    say("Compiling the kernels. This takes a minute or two the first time.")
    outcomes = list(map_ordered(_rehearse_in_child, REHEARSALS, threads=available_threads()))
    if problems := [problem for problem in outcomes if problem]:
        raise TailraceError("\n".join(problems))


def _rehearse_in_child(part: str) -> str | None:
    """Return what went wrong. Each part gets a process, because numba compiles on one thread at a time."""
    # The user's settings could send these runs to a real workspace.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TAILRACE_")}
    with scratch_folder() as folder:
        (folder / "samples").symlink_to(packaged("include") / "samples" / part)
        command = [sys.executable, "-m", __name__, part, str(folder)]
        child = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if child.returncode:
        last_lines = child.stderr.splitlines()[-3:] or [f"The process ended with status {child.returncode}."]
        return "\n  ".join([f"the kernels of {part} could not all be compiled:", *last_lines])
    seconds = float(child.stdout.splitlines()[-1])
    say(f"{part}: compiled in {seconds:.1f} s" if seconds else f"{part}: nothing to compile")
    return None


def _rehearse(part: str, folder: Path) -> None:
    from tailrace.cli.main import app

    os.chdir(folder)
    (folder / "tagged.fastq").write_text(_TAGGED_FASTQ)
    (folder / "span.pb").write_bytes(_OTLP_SPAN)
    (folder / "page.wet").write_bytes(_WET_PAGE)
    os.environ["TAILRACE_HOME"] = str(folder / "home")
    for line in REHEARSALS[part]:
        say(f"tailrace {line}")
        if status := app(line.split(), standalone_mode=False):
            sys.exit(status)
    print(f"\n{seconds_compiling()}")


if __name__ == "__main__":
    try:
        _rehearse(sys.argv[1], Path(sys.argv[2]))
    except TailraceError as error:
        sys.exit(str(error))
