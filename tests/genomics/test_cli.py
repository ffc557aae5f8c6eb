import resource
import shutil
import sys

import pysam
import pytest

from tests.genomics.reads import line, raw_records, run, sam_lines, sorted_by_pysam, write_bam


def test_sort_works_in_a_pipe_without_tensorflows_noise(tailrace, library, tmp_path):
    sam = pysam.view("-h", str(library / "aligned.bam")).encode()
    result = tailrace(
        "genomics", "sort", "-", "-o", "-", "-n", "-@", 2, "-m", "500K", "-l", 1, input=sam, text=False
    )
    (tmp_path / "out.bam").write_bytes(result.stdout)
    expected = sorted_by_pysam(library / "aligned.bam", tmp_path / "expected.bam", "natural")
    assert raw_records(tmp_path / "out.bam") == raw_records(expected)
    device, count = result.stderr.decode().splitlines()
    assert device.startswith("Ordering with TensorFlow")
    assert count == "3,000 records in, 3,000 out"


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


def test_only_ordering_imports_tensorflow_and_the_pipeline_is_light(library, tmp_path):
    script = f"""
import sys, tailrace.genomics.cli
print(sorted(sys.modules.keys() & {{"numpy", "numba", "pysam", "pyarrow", "tensorflow"}}))
import tailrace.genomics.stages.tasks
tailrace.genomics.convert({str(library / "aligned.bam")!r}, {str(tmp_path / "x.agd")!r})
print("tensorflow" in sys.modules)
"""
    assert run(sys.executable, "-c", script).split() == ["[]", "False"]
