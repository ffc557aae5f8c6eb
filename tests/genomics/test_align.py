import gzip
import shutil

import pytest

from tailrace import genomics
from tailrace.core.errors import InputError, UsageError
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.aligner.index import local_index
from tests.genomics.reads import header_lines, needs, run, sam_lines

pytestmark = needs("bwa")
GROUP = r"@RG\tID:r\tSM:r\tLB:r\tPL:ILLUMINA"


@pytest.fixture(scope="module")
def indexed(library, tmp_path_factory):
    """With a repeat, in which bwa's choice depends on a read's number."""
    fasta = tmp_path_factory.mktemp("indexed") / "genome.fa"
    text = (library / "genome.fa").read_text()
    fasta.write_text(text + ">repeat\n" + "".join(text.splitlines(keepends=True)[1:40]))
    run("bwa", "index", fasta)
    return fasta


def bwa_lines(fasta, *arguments):
    return [row for row in run("bwa", "mem", "-R", GROUP, fasta, *arguments).splitlines() if row[0] != "@"]


@pytest.mark.parametrize("names", [["r_1.fq", "r_2.fq.gz"], ["r_1.fq"]])
def test_alignments_equal_bwas(library, indexed, tmp_path, names):
    files = [library / name for name in names]
    options = GenomicsOptions(batch_bases=100_000, aligner_arguments="-Y -k 21")
    genomics.align(indexed, files, tmp_path / "out.bam", options)
    assert sam_lines(tmp_path / "out.bam") == bwa_lines(indexed, *files, "-K", 100_000, "-Y", "-k", 21)


def test_chunks_end_where_bwas_batches_do(library, indexed, tmp_path):
    # 334 pairs are the first to hold 100,000 bases, so three batches are 1,002 pairs.
    mates = [(library / "r_1.fq").read_bytes(), gzip.decompress((library / "r_2.fq.gz").read_bytes())]
    expected, parts = [], [tmp_path / "1.fq", tmp_path / "2.fq"]
    for lines in (slice(4008), slice(4008, None)):
        for part, text in zip(parts, mates, strict=True):
            part.write_bytes(b"".join(text.splitlines(keepends=True)[lines]))
        expected += bwa_lines(indexed, *parts, "-K", 100_000)
    genomics.convert([library / "r_1.fq", library / "r_2.fq.gz"], tmp_path / "r.agd")
    options = GenomicsOptions(batch_bases=100_000, chunk_batches=3)
    genomics.align(indexed, [tmp_path / "r.agd"], tmp_path / "out.agd", options)
    genomics.convert(tmp_path / "out.agd", tmp_path / "out.bam")
    assert sam_lines(tmp_path / "out.bam") == expected


def test_real_reads_align_as_with_bwa_and_the_index_is_cached(reference_data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = reference_data / "genomics/ex1"
    files = [folder / "reads_1.fq.gz", folder / "reads_2.fq.gz"]
    genomics.align(folder / "ex1.fa", files, tmp_path / "out.bam", sample="r", read_group="r")
    (index,) = tmp_path.glob("cache/**/*.bwt")
    assert sam_lines(tmp_path / "out.bam") == bwa_lines(index.with_suffix(""), *files)
    built = index.stat().st_mtime_ns
    genomics.align(folder / "ex1.fa", files[:1], tmp_path / "out.bam")
    assert index.stat().st_mtime_ns == built


def test_lanes_of_fastq_give_the_same_files_whole_or_in_shards(library, tmp_path, run_pipeline):
    landing = tmp_path / "a 'day' é"
    landing.mkdir()
    for lane in (1, 2):
        shutil.copy(library / "r_1.fq", landing / f"liver_S1_L00{lane}_R1_001.fastq")
        shutil.copy(library / "r_2.fq.gz", landing / f"liver_S1_L00{lane}_R2_001.fastq.gz")
    (landing / "nothing.fq").touch()
    options = {"reference": str(library / "genome.fa"), "batch_bases": 120_000, "chunk_batches": 2}
    whole, summary = run_pipeline(landing, threads=1, **options)
    sharded, _ = run_pipeline(landing, shards=3, log_goodput=True, **options)

    assert (summary.figures["samples"], summary.figures["reads"]) == (2, 6000)
    assert summary.figures["duplicate_percent"] > 50
    assert "@RG\tID:liver_S1_L002\tSM:liver\tLB:liver\tPL:ILLUMINA" in header_lines(whole / "liver.bam")
    for file in whole.iterdir():
        assert file.read_bytes() == (sharded / file.name).read_bytes(), file.name
    tails = [file.read_text().splitlines() for file in sorted(sharded.glob("goodput/align_tail_sort-0-*"))]
    assert {rows[0] for rows in tails} == {"id,time,ordinal,record_id,num_records"}
    assert [rows[1].split(",")[2:] for rows in tails] == [
        ["0", "liver", "1600"],
        ["1600", "liver", "1400"],
    ] * 2
    assert len(list(sharded.glob("goodput/pure_align_head_*"))) == len(
        list(sharded.glob("goodput/align_head_*"))
    )


def test_names_stay_text(library, indexed, tmp_path):
    name = "é $(touch x); -o 'y\""
    genomics.align(indexed, [library / "r_1.fq"], tmp_path / "out.bam", sample=name, read_group="a\\tb\tSM:c")
    assert f"@RG\tID:a/tb SM:c\tSM:{name}\tLB:{name}\tPL:ILLUMINA" in header_lines(tmp_path / "out.bam")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-Mo x", "sets bwa's -o itself"),
        ("-K5", "Use batch_bases"),
        ("-Z", "does not take"),
        ("'", "quotation"),
    ],
)
def test_bad_arguments_are_refused(library, indexed, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        genomics.align(
            indexed, [library / "r_1.fq"], tmp_path / "o.bam", GenomicsOptions(aligner_arguments=arguments)
        )


def test_a_fault_late_in_the_reads_is_an_error_not_a_shorter_file(library, indexed, tmp_path):
    (tmp_path / "cut.fq").write_bytes((library / "r_1.fq").read_bytes()[:-200])
    with pytest.raises(InputError, match="line 5,997: the file is cut short"):
        genomics.align(indexed, [tmp_path / "cut.fq"], tmp_path / "out.bam")
    assert not (tmp_path / "out.bam").exists()


def test_without_bwa_the_message_says_how_to_install_it(library, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="apt install bwa"):
        genomics.align(library / "genome.fa", [library / "r_1.fq"], tmp_path / "out.bam")


def test_an_index_that_is_a_little_older_is_used_only_if_its_contigs_agree(indexed, tmp_path):
    fasta = shutil.copytree(indexed.parent, tmp_path / "copy") / indexed.name
    fasta.touch()
    assert local_index(fasta, tmp_path / "cache", tmp_path) == fasta

    fasta.write_text(fasta.read_text() + ">spike\nACGTTGCA\n")

    assert "spike" in local_index(fasta, tmp_path / "cache", tmp_path).with_suffix(".ann").read_text()


def test_a_sample_sheet_names_the_reads_of_an_unaligned_bam(indexed, tmp_path, run_pipeline):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "old.sam").write_text("@RG\tID:g\tSM:old\nr\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n")
    (tmp_path / "in" / "samples.csv").write_text("sample,file,library\nliver,old.sam,prep\n")

    output, _ = run_pipeline(tmp_path / "in", reference=str(indexed))

    assert "@RG\tID:old\tSM:liver\tLB:prep\tPL:ILLUMINA" in header_lines(output / "liver.bam")
