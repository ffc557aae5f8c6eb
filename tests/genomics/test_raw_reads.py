"""Trimming, the reads' quality, and depth on target."""

import json
import random
import shutil

import pysam
import pytest

from tailrace.genomics.aligner import trimming
from tailrace.genomics.readers.bed import read_bed
from tailrace.genomics.sorter import merging
from tailrace.sdk.errors import InputError, UsageError
from tests.genomics.reads import contents, line, needs, run, write_bam

TRUSEQ = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATTACTCG", "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGTAGGCTATAG"
UNKNOWN = "CCATGACTTCAGGTACCGTTAGCATTGACCGATTAGCCTAGA", "TTGCAGGCATCGAATGCCTTAGGCTACGATCCGTAAGTCCAT"


def write_pairs(folder, fasta, adapters, inserts, count=512, mates=(1, 2)):
    """Error-free reads of 100 bases. After the adapter, the sequencer sees darkness and calls it G."""
    rng, genome = random.Random(1), "".join(fasta.read_text().split(">")[1].splitlines()[1:])
    fragments = [genome[start:][: rng.choice(inserts)] for start in rng.sample(range(9000), count)]
    folder.mkdir()
    for mate in mates:
        turned = [
            text[::-1].translate(str.maketrans("ACGT", "TGCA")) if mate == 2 else text for text in fragments
        ]
        reads = ((text + adapters[mate - 1] + "G" * 100)[:100] for text in turned)
        rows = (f"@r:{n} RX:Z:{n}\n{read}\n+\n{'5' * 10}{'F' * 90}\n" for n, read in enumerate(reads))
        (folder / f"s_R{mate}.fq").write_text("".join(rows))
    return fragments


def reads_in(path):
    with pysam.AlignmentFile(str(path)) as file:
        return [read for read in file if not read.flag & 0x900]


@needs("bwa")
@needs("fastp")
@pytest.mark.parametrize(
    ("adapters", "inserts", "mates"),
    [(TRUSEQ, range(60, 130), (1, 2)), (UNKNOWN, range(60, 130), (1, 2)), (TRUSEQ, range(40, 80), (1,))],
)
def test_adapters_are_cut_off_and_reads_keep_their_names_and_tags(
    library, tmp_path, run_pipeline, adapters, inserts, mates
):
    fragments = write_pairs(tmp_path / "in", library / "genome.fa", adapters, inserts, mates=mates)
    output, summary = run_pipeline(tmp_path / "in", reference=str(library / "genome.fa"))
    found = reads_in(output / "s.bam")
    assert len(found) == len(mates) * len(fragments)
    for read in found:
        number = int(read.get_tag("RX"))
        assert (read.query_name, read.get_tag("NM")) == (f"r:{number}", 0)
        assert read.query_length == len(fragments[number]) or len(fragments[number]) >= 100
    report = json.loads((output / "s.fastp.json").read_text())
    assert report["summary"]["before_filtering"]["total_bases"] == 100 * len(found)
    assert report["summary"]["after_filtering"]["total_bases"] == sum(read.query_length for read in found)
    assert summary.details["samples"][0]["trimmed_percent"] > 50


@needs("bwa")
@needs("fastp")
def test_tails_and_dimers_lose_no_read_in_any_shards(library, tmp_path, run_pipeline, monkeypatch):
    monkeypatch.setattr(trimming, "_GROUP_BYTES", 1)
    write_pairs(tmp_path / "in", library / "genome.fa", ("", ""), [0, 70, 300, 300])
    options = {"reference": str(library / "genome.fa"), "batch_bases": 30_000, "chunk_batches": 1}
    whole, summary = run_pipeline(tmp_path / "in", **options)
    assert summary.figures["reads"] == 1024
    assert (
        max(read.query_sequence.count("G" * 20) for read in reads_in(whole / "s.bam") if read.is_mapped) == 0
    )
    assert contents(run_pipeline(tmp_path / "in", shards=3, **options)[0]) == contents(whole)


@needs("bwa")
def test_without_fastp_adapters_are_refused_before_any_work_unless_trim_is_off(
    library, tmp_path, run_pipeline, monkeypatch
):
    write_pairs(tmp_path / "in", library / "genome.fa", TRUSEQ, [80], 20)
    (tmp_path / "bwa").symlink_to(shutil.which("bwa"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="apt install fastp"):
        run_pipeline(tmp_path / "in", reference=str(library / "genome.fa"))
    output, _ = run_pipeline(tmp_path / "in", reference=str(library / "genome.fa"), trim=False)
    assert {read.query_length for read in reads_in(output / "s.bam")} == {100}


@needs("bwa")
@needs("fastp")
def test_the_reads_quality_is_what_fastp_reports(library, tmp_path, run_pipeline):
    (tmp_path / "in").mkdir()
    first, second = (shutil.copy(library / name, tmp_path / "in") for name in ("r_1.fq", "r_2.fq.gz"))
    output, _ = run_pipeline(tmp_path / "in", reference=str(library / "genome.fa"))
    run("fastp", "-i", first, "-I", second, "-A", "-G", "--dont_eval_duplication", cwd=tmp_path)
    ours, theirs = (
        json.loads(path.read_text()) for path in (output / "r.fastp.json", tmp_path / "fastp.json")
    )
    for name, value in ours["summary"]["before_filtering"].items():
        assert value == pytest.approx(theirs["summary"]["before_filtering"][name], abs=1e-5), name
    for curves, name in (("quality_curves", "mean"), ("content_curves", "GC")):
        found, expected = (report["read2_before_filtering"][curves][name] for report in (ours, theirs))
        assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shards", [1, 3])
def test_depth_on_target_is_that_of_samtools_depth(tmp_path, run_pipeline, monkeypatch, shards):
    monkeypatch.setattr(merging, "_RANGE_BYTES", 20_000)
    rng, lines = random.Random(1), []
    for number in range(4000):
        cigar = rng.choice(["30M", "5S25M", "10M3D15M5I", "15M300N15M"])
        flag, contig = rng.choice([0, 0, 0, 16, 16, 4, 0x100, 0x200, 0x800]), rng.choice(["one", "two"])
        lines.append(line(f"r{number}", flag, contig, rng.randint(1, 1200), cigar, "A" * 30, "I" * 30))
    (tmp_path / "in").mkdir()
    write_bam(tmp_path / "in/s.bam", lines)
    starts = [(name, rng.randrange(400 if name == "empty" else 1600)) for name in ["one", "two", "empty"] * 8]
    rows = [f"{name}\t{at}\t{at + rng.randint(1, 99)}\n" for name, at in starts]
    (bed := tmp_path / "in/panel.bed").write_text("".join(rows))
    output, summary = run_pipeline(tmp_path / "in", shards=shards)
    depths = [
        int(row.split()[2]) for row in pysam.depth("-aa", "-b", str(bed), str(output / "s.bam")).splitlines()
    ]
    deep = round(100 * sum(depth >= 20 for depth in depths) / len(depths), 2)
    assert 10 < deep < 90
    assert (summary.figures["target_depth"], summary.figures["target_20x_percent"]) == (
        round(sum(depths) / len(depths), 4),
        deep,
    )


def test_a_bed_file_may_have_headings_and_a_bad_line_is_named(tmp_path):
    (bed := tmp_path / "t.bed").write_text(
        "track name=x\r\n# a\r\nchrom\tstart\tend\r\n1 5 9\r\n\r\n1\t7\t8\ta b\r\n"
    )
    assert read_bed(bed) == {"1": [(5, 9), (7, 8)]}
    for text, message in (
        ("1\t5\t9\n1\t5\n", "line 2: expected a contig"),
        ("1\t9\t5\n", "line 1: the region ends"),
    ):
        bed.write_text(text)
        with pytest.raises(InputError, match=message):
            read_bed(bed)
