"""Damaged and hostile files give our own errors, quickly, and never a shorter result."""

import gzip
import os
import struct
import subprocess
import sys
from contextlib import suppress

import pytest

from tailrace import genomics
from tailrace.genomics.readers import bgzf
from tailrace.sdk.errors import InputError
from tests.conftest import ROOT
from tests.genomics.reads import line, run, split_bam, write_blocks


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "cut short in this block": lambda data: data[: len(data) // 2],
    "end-of-file block is missing": lambda data: data[:-28],
    "checksum is wrong": lambda data: flipped(data, len(data) - 28 - 6),
    "no compressed block starts here": lambda data: data + b"and something else" * 3,
    "it is empty": lambda data: b"",
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_bam_is_an_error_and_the_old_output_stays(library, tmp_path, run_pipeline, message):
    (tmp_path / "in.bam").write_bytes(DAMAGE[message]((library / "aligned.bam").read_bytes()))
    (tmp_path / "out.bam").write_text("the old result")
    for command in (genomics.sort, genomics.convert):
        with pytest.raises(InputError, match=rf"in\.bam.*{message}"):
            command(tmp_path / "in.bam", tmp_path / "out.bam")
    assert {file.name for file in tmp_path.iterdir()} == {"in.bam", "out.bam"}
    assert (tmp_path / "out.bam").read_text() == "the old result"
    with pytest.raises(InputError, match=message):
        run_pipeline(tmp_path / "in.bam", shards=3)


def test_a_flipped_bit_in_any_byte_is_an_error_or_changes_no_content():
    contents = [b"ACGT" * 90, b"", bytes(range(40)), b"a read, and another read" * 9]
    blocks = [bgzf.compress_whole(content, 6) or bgzf.END_BLOCK for content in contents]
    data, unnoticed = b"".join([*blocks, bgzf.END_BLOCK]), 0
    for at in range(len(data)):
        with suppress(InputError):
            stretches = list(bgzf.BlockReader("in.bam", iter([flipped(data, at)])).rest(1))
            assert b"".join(stretch[bgzf.HEADROOM :].data for stretch in stretches) == b"".join(contents)
            unnoticed += 1
    assert 0 < unnoticed <= 8 * (len(blocks) + 1)  # A block's time and system have no checksum.


def test_verify_checks_records_tags_and_the_order_that_is_claimed(library, tmp_path):
    genomics.sort(library / "aligned.bam", tmp_path / "good.bam")
    assert genomics.verify(tmp_path / "good.bam") == "3,000 records in coordinate order"
    header, records = split_bam(tmp_path / "good.bam")
    cases = {
        "record 3,000: the file ends within this record": [*records[:-1], records[-1][:-1]],
        "record 2: not sorted by coordinate": [records[99], *records],
        "record 1: its optional tags are malformed": [records[0][:-1] + b"x"],
        "record 1: its fields do not fit": [records[0][:20] + b"\xff\xff" + records[0][22:]],
    }
    for message, changed in cases.items():
        with pytest.raises(InputError, match=message):
            genomics.verify(write_blocks(tmp_path / "bad.bam", header + b"".join(changed)))


def test_a_bad_line_of_sam_is_named(tmp_path):
    (tmp_path / "in.sam").write_text("@SQ\tSN:one\tLN:9\n" + line("a") + "\n" + line("b", cigar="5M") + "\n")
    with pytest.raises(InputError, match=r"in\.sam, line 3: .*CIGAR and query sequence"):
        genomics.flagstat(tmp_path / "in.sam")


REFUSALS = """
import resource, sys
from tailrace.sdk.errors import InputError
from tailrace.genomics import GenomicsOptions, flagstat

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for path in sys.argv[1:]:
    try:
        flagstat(path, GenomicsOptions(threads=2))
    except InputError as error:
        print(error)
"""


def test_what_is_past_the_limits_is_refused_under_a_cap_on_memory(tmp_path):
    endless = gzip.compress(b"A" * (1 << 20)) * 4000
    zeros = bgzf.compress_whole(bytes(1 << 20), 6) * 500
    cases = {
        "header is larger than 256 MiB": bgzf.compress_whole(b"BAM\1" + struct.pack("<i", 2**31 - 1), 6)
        + zeros,
        "the limit is 16,777,215": bgzf.compress_whole(b"BAM\1" + struct.pack("<ii", 0, 2**31 - 1), 6)
        + zeros,
        "the limit for a record": bgzf.compress_whole(b"BAM\1" + struct.pack("<iii", 0, 0, 2**31 - 1), 6)
        + zeros,
        "read is longer than 256 MiB": gzip.compress(b"@r\n") + endless,
        "line is longer than 256 MiB": gzip.compress(b"@CO\t") + endless,
    }
    paths = [tmp_path / str(number) for number in range(len(cases))]
    for path, data in zip(paths, cases.values(), strict=True):
        path.write_bytes(data)
    printed = run(sys.executable, "-c", REFUSALS, *paths, timeout=120).splitlines()
    assert [message in row for message, row in zip(cases, printed, strict=True)] == [True] * len(cases), (
        printed
    )


@pytest.mark.slow
def test_fuzzing_with_bounds_checks_raises_only_our_errors(tmp_path):
    # Kernels with bounds checks must not land in the usual cache.
    cache = ROOT / ".numba_cache"
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache), "NUMBA_OPT": "0"}
    command = [sys.executable, "-m", "tests.genomics.fuzz", str(tmp_path), "150"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    outcomes = dict(row.rsplit(" ", 1) for row in result.stdout.splitlines())
    assert len(outcomes) == 8, outcomes  # Each format was both read and refused.
