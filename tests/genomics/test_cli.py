import resource
import shutil
import sys

import pysam
import pytest

from tests.genomics.reads import (
    duplicate_flags,
    in_pysam,
    line,
    marked_by,
    raw_records,
    run,
    sam_lines,
    sorted_by_pysam,
    write_bam,
)


def test_sort_works_in_a_pipe(tailrace, library, tmp_path):
    sam = pysam.view("-h", str(library / "aligned.bam")).encode()
    result = tailrace(
        "genomics", "sort", "-", "-o", "-", "-n", "-@", 2, "-m", "500K", "-l", 1, input=sam, text=False
    )
    (tmp_path / "out.bam").write_bytes(result.stdout)
    expected = sorted_by_pysam(library / "aligned.bam", tmp_path / "expected.bam", "natural")
    assert raw_records(tmp_path / "out.bam") == raw_records(expected)
    assert result.stderr == b"3,000 records in, 3,000 out\n"


@pytest.mark.slow
def test_a_thousand_inputs_merge_with_few_file_descriptors(tailrace, tmp_path):
    parts = [
        write_bam(tmp_path / f"{n}.bam", [line(f"r{n}", position=p) for p in (1000 - n, 2000)])
        for n in range(1000)
    ]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    tailrace(
        "genomics",
        "merge",
        "-o",
        tmp_path / "out.bam",
        "-m",
        "16K",
        "--write-index",
        *parts,
        preexec_fn=limit,
    )
    names = [row.split("\t")[0] for row in sam_lines(tmp_path / "out.bam")]
    assert names == [f"r{n}" for n in [*reversed(range(1000)), *range(1000)]]


def test_flagstat_prints_samtools_text_and_bad_input_exits_with_2(tailrace, library, tmp_path):
    source = shutil.copy(library / "aligned.bam", tmp_path / 'it\'s "né" 1.bam')
    assert tailrace("genomics", "flagstat", source).stdout == pysam.flagstat(str(source))
    source.write_bytes(source.read_bytes()[:-28])
    result = tailrace("verify", source, status=2)
    assert result.stderr.startswith(f"tailrace: {source}: the end-of-file block is missing")


def test_a_small_sort_imports_no_tensorflow_and_the_pipeline_is_light(library, tmp_path):
    script = f"""
import sys, tailrace.genomics.cli
print(sorted(sys.modules.keys() & {{"numpy", "numba", "pysam", "pyarrow", "tensorflow"}}))
import tailrace.genomics.stages.tasks
tailrace.genomics.markdup({str(library / "aligned.bam")!r}, {str(tmp_path / "x.bam")!r})
print("tensorflow" in sys.modules)
"""
    assert run(sys.executable, "-c", script).split() == ["[]", "False"]


def test_samtools_own_command_lines_work(tailrace, library, tmp_path):
    source, spill = library / "aligned.bam", tmp_path / "spill"
    spill.mkdir()
    text = tailrace(
        "genomics", "sort", "-O", "SAM", "--no-PG", "-T", spill / "x", "-m", "100K", source
    ).stdout
    assert text == pysam.view("-h", "--no-PG", str(sorted_by_pysam(source, tmp_path / "sorted.bam")))

    flags = ["-r", "-S", "-d", "2500", "-f"]
    tailrace("genomics", "markdup", *flags, tmp_path / "ours.txt", "-u", source, tmp_path / "ours.bam")
    marked = marked_by(in_pysam, source, tmp_path, *flags, str(tmp_path / "theirs.txt"))
    assert duplicate_flags(tmp_path / "ours.bam") == duplicate_flags(marked)
    ours, theirs = (
        (tmp_path / name).read_text().strip().splitlines()[1:] for name in ("ours.txt", "theirs.txt")
    )
    # With -r and -S, samtools counts some records as written that it then removes.
    theirs[1] = f"WRITTEN: {len(sam_lines(marked))}"
    assert ours == theirs
    assert (tmp_path / "ours.bam").stat().st_size > 3 * marked.stat().st_size
    assert pysam.view("-c", str(tmp_path / "ours.bam"), "chr2") == pysam.view(
        "-c", "-e", 'rname=="chr2"', str(marked)
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sort", "-t", "RX"], "-t"),
        (["sort", "-O", "bam,block_size=9"], "does not take the setting 'block_size=9'"),
        (["markdup", "--include-fails"], "--include-fails"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(tailrace, library, tmp_path, words, message):
    result = tailrace("genomics", *words, library / "aligned.bam", "-o", tmp_path / "out.bam", status=2)
    assert message in result.stderr
    assert not (tmp_path / "out.bam").exists()
