import gzip
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace import genomics
from tailrace.core.errors import InputError
from tailrace.genomics.readers import bgzf
from tailrace.genomics.readers.fastq import read_fastq, to_fastq
from tests.genomics.reads import crowded_pairs, line, run, sam_lines, write_bam

TEXT = "@a/1 1:N:0\nACGT\n+\n@III\n@a/2\nGN\n+a/2\n+#\n@b/1\n\n+\n\n@b/2\nT\n+\nI\n"
RECORDS = [
    "a\t77\t*\t0\t0\t*\t*\t0\t0\tACGT\t@III\tCO:Z:1:N:0",
    "a\t141\t*\t0\t0\t*\t*\t0\t0\tGN\t+#",
    "b\t77\t*\t0\t0\t*\t*\t0\t0\t*\t*",
    "b\t141\t*\t0\t0\t*\t*\t0\t0\tT\tI",
]
FORMS = {
    "plain": TEXT.encode(),
    "windows": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "no last break": TEXT.rstrip().encode(),
    "empty lines": ("\n" + TEXT.replace("@b", "\n@b") + "\n\n").encode(),
    "lower case and dots": TEXT.replace("ACGT", "acgt").replace("GN", "G.").encode(),
    "gzip members": gzip.compress(TEXT[:9].encode()) + gzip.compress(TEXT[9:].encode()) + bytes(9),
}


@pytest.mark.parametrize("form", FORMS)
def test_fastq_as_people_save_it(tmp_path, form):
    (tmp_path / "in.fq").write_bytes(FORMS[form])
    genomics.convert(tmp_path / "in.fq", tmp_path / "out.bam")
    assert sam_lines(tmp_path / "out.bam") == RECORDS


@settings(max_examples=40)
@given(st.lists(st.text("ACGTNRY", max_size=50), max_size=12), st.integers(1, 90))
def test_where_the_chunks_end_makes_no_difference(sequences, size):
    text = "".join(f"@r{n}\n{bases}\n+\n{'@' * len(bases)}\n" for n, bases in enumerate(sequences)).encode()
    chunks = (text[at : at + size] for at in range(0, len(text), size))
    assert b"".join(to_fastq(batch).tobytes() for batch in read_fastq("x", chunks).batches) == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"@a\nAC\n+\nII\n@b\nAC\n", "line 5: the file is cut short"),
        (b"@a\nAC\n+\nII\n@b\nAC\n+\nI", "line 8: the sequence and its qualities differ"),
        (b"@a\nAC\nGT\n+\nII\nII\n", "line 3: expected a line that starts with +"),
        (b"@a\nAC\n+\nII\nb\nAC\n+\nII\n", "line 5: expected the title"),
        (b"@a\nA7\n+\nII\n", "line 2: the sequence has a character that is no base"),
        (b"@a\nAC\n+\nI \n", "line 4: a quality is not from"),
        (b"@" + b"n" * 255 + b"\nA\n+\nI\n", "line 1: the name is longer than 254"),
        (TEXT.replace("b/2", "c/2").encode(), "read 3: 'b' is not followed by its mate"),
        (gzip.compress(TEXT.encode())[:-3], "the compressed data is cut short"),
        (b">a\nACGT\n", "not BAM, SAM, CRAM or FASTQ"),
    ],
)
def test_bad_fastq_is_refused_with_its_place(tmp_path, data, message):
    (tmp_path / "in.fq").write_bytes(data)
    with pytest.raises(InputError, match=message):
        genomics.convert(tmp_path / "in.fq", tmp_path / "out.bam")
    assert [file.name for file in tmp_path.iterdir()] == ["in.fq"]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (slice(4000, 4004), r"r_2\.fq\.gz, read 1,001: .* out of step"),
        (slice(-4, None), "1.fq: it ends after 1,499 reads"),
    ],
)
def test_mates_that_are_out_of_step_are_an_error(library, tmp_path, lost, message):
    lines = (library / "r_1.fq").read_text().splitlines(keepends=True)
    del lines[lost]
    (tmp_path / "1.fq").write_text("".join(lines))
    with pytest.raises(InputError, match=message):
        genomics.convert([tmp_path / "1.fq", library / "r_2.fq.gz"], tmp_path / "out.bam")


def test_bam_to_fastq_equals_samtools_and_counts_what_it_leaves_out(tmp_path):
    source = write_bam(tmp_path / "in.bam", crowded_pairs(1, 200))
    lines = [line("t", 16, "one", 1, "6M", "ACGTRN", "ABCDEF")]
    source = write_bam(source, [*sam_lines(source), *lines])
    summary = genomics.convert(source, tmp_path / "out.fastq.gz")
    ours = gzip.decompress((tmp_path / "out.fastq.gz").read_bytes()).decode().splitlines()
    theirs = run(
        sys.executable, "-c", "import sys, pysam; print(pysam.fastq(sys.argv[1]), end='')", source
    ).splitlines()
    assert sorted(zip(*[iter(ours)] * 4, strict=True)) == sorted(zip(*[iter(theirs)] * 4, strict=True))
    assert summary.set_aside == {"not_primary": len(sam_lines(source)) - len(ours) // 4}


def test_bgzf_with_no_end_block_is_whole_as_illumina_writes_it(library, tmp_path):
    blocks = bgzf.compress_whole((library / "r_1.fq").read_bytes(), 1)
    (tmp_path / "in.fq.gz").write_bytes(blocks)
    (tmp_path / "cut.fq.gz").write_bytes(blocks[:-9])

    assert genomics.flagstat(tmp_path / "in.fq.gz").rows_in == 1500
    with pytest.raises(InputError, match="cut short"):
        genomics.flagstat(tmp_path / "cut.fq.gz")
