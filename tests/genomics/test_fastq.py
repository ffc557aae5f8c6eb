import bz2
import gzip
import lzma
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace import genomics
from tailrace.genomics.readers import bgzf
from tailrace.genomics.readers.fastq import read_fastq, to_fastq
from tailrace.sdk.errors import InputError
from tests.genomics.reads import CASES, crowded_pairs, line, raw_records, run, sam_lines, write_bam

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
    "xz": lzma.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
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


def fastq_of(titles):
    return "".join(f"@{title}\nACGT\n+\nIIII\n" for title in titles)


def names_and_flags(path):
    return [(name, int(flag)) for name, flag, *_ in (row.split("\t") for row in sam_lines(path))]


@pytest.mark.parametrize("count", [1, 3, 200])
@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("SRR7.{n}.{mate} {n} length=4", "SRR7.{n}"),
        ("V3L1C{n}/{mate}:ACGT", "V3L1C{n}:ACGT"),
        ("a:{n}_{mate}", "a:{n}"),
    ],
)
def test_mates_numbers_are_cut_from_their_names(tmp_path, title, name, count):
    numbers, files = range(1, count + 1), [tmp_path / f"{mate}.fq" for mate in (1, 2)]
    for mate, file in enumerate(files, 1):
        file.write_text(fastq_of(title.format(n=n, mate=mate) for n in numbers))
    (tmp_path / "both.fq").write_text(fastq_of(title.format(n=n, mate=m) for n in numbers for m in (1, 2)))
    for source in [files] if count == 1 and "V3" in title else [files, tmp_path / "both.fq"]:
        genomics.convert(source, tmp_path / "out.bam")
        expected = [(name.format(n=n), flag) for n in numbers for flag in (77, 141)]
        assert names_and_flags(tmp_path / "out.bam") == expected


@pytest.mark.parametrize("count", [2, 3, 4, 30])
@pytest.mark.parametrize("title", ["SRR7.{n}", "SRR7.{n}.1", "read_{n}", "m1_2/{n}/ccs"])
def test_single_reads_that_are_counted_are_no_mates(tmp_path, title, count):
    titles = [title.format(n=n) for n in range(1, count + 1)]
    (tmp_path / "in.fq").write_text(fastq_of(titles))
    genomics.convert(tmp_path / "in.fq", tmp_path / "out.bam")
    assert names_and_flags(tmp_path / "out.bam") == [(title, 4) for title in titles]


@settings(max_examples=40)
@given(st.lists(st.booleans(), max_size=90), st.integers(1, 200))
def test_an_interleaved_file_may_have_lone_reads_anywhere(kinds, size):
    titles = [f"r{n}x/{mate}" for n, is_pair in enumerate(kinds) for mate in (1, 2)[: 1 + is_pair]]
    text = fastq_of(titles).encode()
    batches = read_fastq("x", (text[at : at + size] for at in range(0, len(text), size))).batches
    flags = [flag for batch in batches for flag in batch.fields["flag"].tolist()]
    assert flags == [flag for is_pair in kinds for flag in ([77, 141] if is_pair else [4])]


def test_lone_mates_are_counted_and_kept(tmp_path):
    source, outputs = (
        CASES / "lone-mate-to-fastq/in.sam",
        [tmp_path / name for name in ("1.fq", "2.fq", "s.fq.gz")],
    )
    summary = genomics.convert(source, outputs[0], mate_output=outputs[1])
    assert [file.read_text().splitlines()[::4] for file in outputs[:2]] == [["@p0", "@p2", "@p3"]] * 2
    assert (tmp_path / "1.singles.fq").read_text() == "@p1/1\nACGTTGCA\n+\nIIIIIIII\n"
    assert summary.warnings == [f"1 of the reads have no mate, and went to {tmp_path / '1.singles.fq'}."]
    genomics.convert(source, outputs[0], mate_output=outputs[1], single_output=outputs[2])
    assert gzip.decompress(outputs[2].read_bytes()) == (tmp_path / "1.singles.fq").read_bytes()


def test_mates_that_lie_apart_are_not_taken_for_lone_ones(library, tmp_path):
    genomics.sort(library / "aligned.bam", tmp_path / "sorted.bam")
    with pytest.raises(InputError, match=r"is not next to its mate.*sort -n"):
        genomics.convert(tmp_path / "sorted.bam", tmp_path / "1.fq", mate_output=tmp_path / "2.fq")


TAG_VALUES = st.one_of(
    st.integers(-(2**31), 2**32 - 1).map("i:{}".format),
    st.sampled_from(
        ["f:10.5", "f:-1e-3", "f:0.1", "f:3.25E+7", "A:x", "H:1AE3", "B:C", "B:f,1.5,-2", "B:s,-300,7"]
    ),
    st.text(" :aZ+,;?", min_size=1, max_size=9).map("Z:{}".format),
    st.lists(st.integers(0, 9), min_size=1, max_size=30).map(lambda ns: f"B:I,{','.join(map(str, ns))}"),
)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.lists(TAG_VALUES, min_size=2, max_size=5), min_size=1, max_size=4))
def test_sam_tags_in_a_comment_become_the_tags_that_htslib_makes(tmp_path_factory, reads):
    folder = tmp_path_factory.mktemp("tags")
    tags = [[f"x{n}:{value}" for n, value in enumerate(values)] for values in reads]
    (folder / "in.fq").write_text(fastq_of("\t".join([f"r{n}", *own]) for n, own in enumerate(tags)))
    genomics.convert(folder / "in.fq", folder / "out.bam")
    lines = [line(f"r{n}", 4, "*", 0, "*", "ACGT", "IIII", *own, mapq=0) for n, own in enumerate(tags)]
    assert raw_records(folder / "out.bam") == raw_records(write_bam(folder / "expected.bam", lines))
    genomics.convert(folder / "in.fq", folder / "out.agd")
    genomics.convert(folder / "out.agd", folder / "out.fq")
    assert (folder / "out.fq").read_text().replace(" x0", "\tx0") == (folder / "in.fq").read_text()


@pytest.mark.parametrize(
    ("comment", "tags"),
    [
        ("1:N:0:AC BC:Z:AC RX:Z:G T", ["CO:Z:1:N:0:AC", "BC:Z:AC", "RX:Z:G T"]),
        ("ch=1\tqs:i:x\tML:B:C,256\t\tnb:i:7", ["CO:Z:ch=1 qs:i:x ML:B:C,256", "nb:i:7"]),
    ],
)
def test_what_is_no_tag_stays_a_comment_without_tabs(tmp_path, comment, tags):
    (tmp_path / "in.fq").write_text(fastq_of([f"r {comment}"]))
    genomics.convert(tmp_path / "in.fq", tmp_path / "out.bam")
    assert sam_lines(tmp_path / "out.bam")[0].split("\t")[11:] == tags
