"""What the next tool reads: CRAM, indexes, and the tables that MultiQC gathers."""

import json
import os
import shutil

import pysam
import pytest

import tailrace
from tailrace import genomics
from tailrace.genomics.measures.flagstat import flagstat_text
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk.errors import InputError, UsageError
from tests.conftest import ROOT
from tests.genomics.reads import awkward_lines, crowded_pairs, needs, run, sam_lines, write_bam

SEARCHED = [os.environ["PATH"], ROOT / ".tools/multiqc/bin", ROOT / ".tools/bin"]
MULTIQC = shutil.which("multiqc", path=os.pathsep.join(map(str, SEARCHED)))


def summary_of(text):
    rows = (row.split("\t") for row in text.splitlines())
    return [row[:3] if row[0] == "SN" else row for row in rows if row[0] in ("SN", "IS")]


def assert_counts_are_samtools(source, folder):
    assert summary_of(genomics.stats(source)) == summary_of(pysam.stats(str(source)))
    genomics.markdup(source, folder / "out.bam")
    assert summary_of((folder / "out.stats").read_text()) == summary_of(pysam.stats(str(folder / "out.bam")))
    expected = pysam.idxstats(str(folder / "out.bam"))
    assert (folder / "out.idxstats").read_text() == expected
    assert genomics.idxstats(source) == genomics.idxstats(folder / "out.bam") == expected


def test_stats_and_idxstats_are_samtools(library, tmp_path):
    assert_counts_are_samtools(library / "aligned.bam", tmp_path)
    lines = [*(row for row in awkward_lines(1) if len(row) < 999), *crowded_pairs(1, 200)]
    assert_counts_are_samtools(write_bam(tmp_path / "odd.bam", lines), tmp_path)


@pytest.mark.parametrize("name", ["ex1/ex1.bam", "HG00100.bam", "HG00101.bam"])
def test_stats_of_real_reads_are_samtools(reference_data, tmp_path, name):
    assert_counts_are_samtools(reference_data / "genomics" / name, tmp_path)


def test_flagstats_other_layouts_are_samtools(tmp_path):
    source = write_bam(tmp_path / "in.bam", crowded_pairs(1, 200))
    counts = genomics.flagstat(source).details["samples"][0]["flagstat"]
    assert flagstat_text(counts, "tsv") == pysam.flagstat("-O", "tsv", str(source))
    assert json.loads(flagstat_text(counts, "json")) == json.loads(pysam.flagstat("-O", "json", str(source)))


def test_index_writes_what_samtools_reads_and_refuses_what_it_should(library, tmp_path):
    genomics.sort(library / "aligned.bam", out := tmp_path / "out.bam")
    assert genomics.index(out, csi=True).name == "out.bam.csi"
    assert int(pysam.view("-c", str(out), "chr2")) == sum(
        row.split("\t")[2] == "chr2" for row in sam_lines(out)
    )
    with pytest.raises(InputError, match="sorted by coordinate"):
        genomics.index(library / "aligned.bam", tmp_path / "unsorted.bai")
    with pytest.raises(UsageError, match="one file at a time"):
        genomics.index(out, library / "aligned.bam")
    out.write_bytes(out.read_bytes()[:-28])
    with pytest.raises(InputError, match="cut short"):
        genomics.index(out)
    assert sorted(os.listdir(tmp_path)) == ["out.bam", "out.bam.csi"]


@pytest.mark.parametrize("csi", [False, True])
def test_the_index_of_another_tools_file_finds_what_its_own_does(library, tmp_path, csi):
    pysam.sort("-o", out := str(tmp_path / "out.bam"), str(library / "aligned.bam"))
    regions = [
        f"{name}:{start}-{start + 300}"
        for name in ("chr1", "chr2", "chrX")
        for start in range(1, 20_000, 900)
    ]

    def found():
        return pysam.view(out, *regions, "*"), pysam.idxstats(out)

    pysam.index(out)
    expected = found()
    os.remove(f"{out}.bai")
    genomics.index(out, csi=csi)
    assert found() == expected


def test_flagstat_and_idxstats_of_cram_need_no_reference(library, tmp_path):
    reference, cram = shutil.copy(library / "genome.fa", tmp_path), str(tmp_path / "in.cram")
    pysam.sort("-o", bam := str(tmp_path / "in.bam"), str(library / "aligned.bam"))
    pysam.view("-C", "-T", reference, "-o", cram, bam, catch_stdout=False)
    os.remove(reference)
    assert flagstat_text(genomics.flagstat(cram).details["samples"][0]["flagstat"]) == pysam.flagstat(bam)
    assert genomics.idxstats(cram) == genomics.idxstats(bam)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-38], lambda data: data[:9000] + bytes(9000) + data[18000:]]
)
def test_flagstat_refuses_a_damaged_cram_file(library, tmp_path, damage):
    cram = tmp_path / "in.cram"
    layout = "cram,no_ref=1,seqs_per_slice=20"
    pysam.view("-O", layout, "-o", str(cram), str(library / "aligned.bam"), catch_stdout=False)
    cram.write_bytes(damage(cram.read_bytes()))
    with pytest.raises(InputError, match=r"in\.cram"):
        genomics.flagstat(cram)


def test_cram_has_the_bam_files_reads_an_index_and_the_same_bytes_for_any_shards(
    library, tmp_path, run_pipeline, monkeypatch
):
    monkeypatch.setattr("tailrace.genomics.writers.cram._PIECE_BYTES", 400_000)  # Three pieces.
    source, reference = library / "aligned.bam", shutil.copy(library / "genome.fa", tmp_path)
    bam, _ = run_pipeline(source)
    whole, _ = run_pipeline(source, output_format="cram", reference=reference, threads=1)
    sharded, _ = run_pipeline(source, output_format="cram", reference=reference, shards=3, threads=3)
    assert {f.name: f.read_bytes() for f in sharded.iterdir()} == {
        f.name: f.read_bytes() for f in whole.iterdir()
    }
    assert (whole / "aligned.cram").read_bytes().startswith(b"CRAM\3\0")
    assert (whole / "aligned.stats").read_text() == (bam / "aligned.stats").read_text()
    found, expected = (
        pysam.view("-T", reference, str(f), "chr2").splitlines()
        for f in (whole / "aligned.cram", bam / "aligned.bam")
    )
    assert [sorted(row.split("\t")) for row in found] == [sorted(row.split("\t")) for row in expected] != []


def test_the_tables_for_sql(samples, tmp_path):
    tailrace.run("genomics", "day", input=samples / "genomics/day-1", home=tmp_path)
    folder = tmp_path / "published/genomics/day"
    rows = PIPELINE.tables["samples"](folder).to_pylist()
    assert [(row["sample"], row["records"]) for row in rows] == [
        (f.stem, len(sam_lines(f))) for f in sorted(folder.glob("*.bam"))
    ]
    first = PIPELINE.tables["coverage"](folder).to_pylist()[0]
    cells = pysam.samtools.coverage(str(folder / "p01-normal.bam")).splitlines()[1].split("\t")
    assert list(first.values()) == ["p01-normal", cells[0], *map(float, cells[2:])]


@pytest.mark.slow
@pytest.mark.skipif(not MULTIQC, reason="multiqc is neither on PATH nor in .tools")
@needs("bwa")
def test_multiqc_finds_every_sample_under_each_tool(samples, library, tmp_path, run_pipeline):
    aligned, _ = run_pipeline(library / "r_1.fq", reference=str(library / "genome.fa"))
    tailrace.run("genomics", "day", input=samples / "genomics/day-1", home=tmp_path)
    flags = ["--no-version-check", "--no-ai", "--no-report", "--strict"]
    run(
        MULTIQC,
        *flags,
        "-o",
        tmp_path / "qc",
        f"{tmp_path}/published/genomics/day/",
        aligned / "r.fastp.json",
    )
    found = json.loads((tmp_path / "qc/multiqc_data/multiqc_data.json").read_text())["report_saved_raw_data"]
    for tool in (
        "samtools_stats",
        "samtools_idxstats",
        "samtools_flagstat",
        "picard_dups",
    ):
        assert sorted(found[f"multiqc_{tool}"]) == ["p01-normal", "p01-tumour"], tool
    assert found["multiqc_fastp"]["r"]["summary"]["before_filtering"]["total_reads"] == 1500
    reads = len(sam_lines(samples / "genomics/day-1/p01-normal_S1_L001.bam"))
    assert found["multiqc_samtools_stats"]["p01-normal"]["raw_total_sequences"] == reads
    assert 0 < found["multiqc_picard_dups"]["p01-normal"]["PERCENT_DUPLICATION"] < 0.1
