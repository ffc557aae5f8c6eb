"""Deliveries as sequencers and providers lay them out, run with no settings but the reference."""

import gzip
import random
import shutil

import pysam
import pytest

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.delivery.first_reads import read_traits
from tailrace.genomics.runtime import Runtime
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import InputError
from tests.genomics.reads import CASES, contents, line, needs, sam_lines, write_bam

pytestmark = [needs("bwa"), needs("minimap2")]


def run_case(run_pipeline, case, **options):
    reference = CASES / case / "ref.fa"
    return run_pipeline(
        CASES / case / "in", reference=str(reference) if reference.exists() else None, **options
    )


def groups_of(path):
    with pysam.AlignmentFile(str(path), check_sq=False) as file:
        return file.header.to_dict().get("RG", [])


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("barcode-folders", {"barcode01": (4, 0), "barcode02": (6, 0)}),
        ("barcode-read", {"nuclei": (32, 8)}),
        ("long-read-duplicates", {"oak": (6, 0)}),
        ("long-reads-get-bwa", {"barcode01": (5, 0)}),
        ("long-reads-not-recognised", {"fern": (5, 0)}),
        ("marked-before", {"elm": (12, 6)}),
        ("mgi-lanes", {"root": (24, 2), "stem": (24, 2)}),
        ("minknow-bam-chunks", {"barcode01": (12, 0), "barcode02": (12, 0)}),
        ("minknow-failed-reads", {"barcode01": (8, 0)}),
        ("single-cell-bam", {"pbmc": (12, 2)}),
        ("ubam-ending", {"clover": (5, 0)}),
        ("umi-in-read-name", {"kiwi": (32, 8)}),
    ],
)
def test_each_sample_gets_its_records_and_duplicates(run_pipeline, case, expected):
    _, summary = run_case(run_pipeline, case)
    counts = {
        s["name"]: (s["flagstat"]["total"][0], s["flagstat"]["duplicates"][0])
        for s in summary.details["samples"]
    }
    assert counts == expected


def test_aligned_chunks_of_a_nanopore_run_are_one_lane_in_any_shards(tmp_path, run_pipeline):
    case = CASES / "minknow-bam-chunks"
    (tmp_path / "in").mkdir()
    for chunk in case.glob("in/*/barcode01/*.bam"):
        genomics.align(case / "ref.fa", [chunk], tmp_path / "in" / chunk.name)
    whole, summary = run_pipeline(tmp_path / "in")
    assert (summary.rows_out, len(groups_of(whole / "barcode01.bam"))) == (12, 1)
    assert contents(run_pipeline(tmp_path / "in", shards=2)[0]) == contents(whole)


@pytest.mark.parametrize(
    ("name", "length", "quality", "expected"),
    [
        ("SRR1.1", 4000, "5", ("", "map-ont")),
        ("SRR1.1", 4000, "~", ("", "map-hifi")),
        ("SRR1.1", 4000, "!", ("", "map-pb")),
        ("m54006_160504_020705/4194370/0_300", 300, "!", ("PACBIO", "map-pb")),
        ("m84001_260101_120000_s1/100/ccs", 300, "~", ("PACBIO", "map-hifi")),
        ("SRR1.1", 600, "I", ("", "")),
    ],
)
def test_long_reads_get_their_preset_under_any_name(tmp_path, name, length, quality, expected):
    (tmp_path / "r.fq").write_text(f"@{name}\n{'ACGT' * (length // 4)}\n+\n{quality * length}\n")
    traits = read_traits([tmp_path / "r.fq"], Runtime(1, 1 << 28, tmp_path))
    assert (traits.platform, traits.preset) == expected


def test_phred64_is_converted(run_pipeline):
    assert "average quality:\t33.8" in (run_case(run_pipeline, "phred64")[0] / "moss.stats").read_text()


@pytest.mark.parametrize(
    ("qualities", "offset", "expected"),
    [("B^hh", "auto", "#?II"), (";@hh", "auto", '"$II'), ("B^hh", "33", "B^hh"), ("FFKK", 64, "'',,")]
    + [(same, "auto", same) for same in ("FFKK", "IISS", "#^hh", "]]~~")],
)
def test_qualities_are_phred64_only_if_they_cannot_be_phred33(tmp_path, qualities, offset, expected):
    (tmp_path / "r.fq").write_text(f"@r\nACGT\n+\n{qualities}\n")
    genomics.convert(tmp_path / "r.fq", tmp_path / "r.bam", GenomicsOptions(quality_offset=offset))
    assert sam_lines(tmp_path / "r.bam")[0].split("\t")[10] == expected


def test_a_file_that_joins_two_encodings_is_refused(tmp_path):
    (tmp_path / "r.fq").write_text(
        "".join(f"@r{n}\nAC\n+\n{'Bh' if n < 4500 else '#I'}\n" for n in range(5000))
    )
    with pytest.raises(InputError, match="read 'r4500': its qualities are not Phred"):
        genomics.convert(tmp_path / "r.fq", tmp_path / "r.bam")


def test_read_groups_have_the_platform_and_an_id_of_their_own(run_pipeline):
    output, _ = run_case(run_pipeline, "platform-called-illumina")
    assert [
        (g["ID"], g["PL"], g["PU"]) for name in ("reed", "rush") for g in groups_of(output / f"{name}.bam")
    ] == [
        ("reed.V350000001.1", "DNBSEQ", "V350000001.1"),
        ("rush.2500000001.1", "ELEMENT", "2500000001.1"),
    ]
    output, _ = run_case(run_pipeline, "read-group-id-shared")
    assert len({groups_of(output / f"{name}.bam")[0]["ID"] for name in ("tumour", "normal")}) == 2


@pytest.mark.parametrize("shards", [1, 2])
def test_aligned_files_that_share_an_id_get_one_for_each_sample_and_lane(tmp_path, run_pipeline, shards):
    (tmp_path / "in").mkdir()
    for name in ("ann_L001", "ann_L002", "bob"):
        lines = [line(f"r{n}", 0, "one", n + 1, "4M", "ACGT", "IIII", "RG:Z:1") for n in range(9)]
        write_bam(
            tmp_path / f"in/{name}.bam",
            lines[len(name) :] + lines[: int(name[-1] == "2")],
            header=["@RG\tID:1\tSM:sample"],
        )
    output, _ = run_pipeline(tmp_path / "in", shards=shards)
    for name, ids in (("ann", ["ann.1.1", "ann.1.2"]), ("bob", ["bob.1"])):
        assert groups_of(output / f"{name}.bam") == [{"ID": own, "SM": name} for own in ids]
        assert sorted({row.split("RG:Z:")[1] for row in sam_lines(output / f"{name}.bam")}) == ids


@pytest.mark.parametrize("header", [[], ["@RG\tID:a\tSM:ann"]])
def test_a_sheets_name_reaches_the_header(tmp_path, run_pipeline, header):
    (tmp_path / "in").mkdir()
    write_bam(
        tmp_path / "in/old.bam", [line("r", 0, "one", 1, "4M", "ACGT", "IIII", "RG:Z:a")], header=header
    )
    (tmp_path / "in/samples.csv").write_text("sample,file\nbob,old.bam\n")
    output, _ = run_pipeline(tmp_path / "in")
    (group,) = groups_of(output / "bob.bam")
    assert group["SM"] == "bob" and sam_lines(output / "bob.bam")[0].endswith(f"RG:Z:{group['ID']}")


@pytest.mark.parametrize("ending", ["fq", "bam"])
def test_a_file_of_several_lanes_gets_a_read_group_for_each(library, tmp_path, run_pipeline, ending):
    text = (library / "r_1.fq").read_text()
    (tmp_path / "x.fq").write_text(text + text.replace("HXXK7DSXY:1:", "HBBBBDSX5:3:"))
    genomics.convert(tmp_path / "x.fq", tmp_path / "x.bam")
    whole, _ = run_pipeline(tmp_path / f"x.{ending}", reference=str(library / "genome.fa"))
    assert [group["ID"] for group in groups_of(whole / "x.bam")] == ["x.HXXK7DSXY.1", "x.HBBBBDSX5.3"]
    for row in sam_lines(whole / "x.bam"):
        assert "RG:Z:x.{2}.{3}".format(*row.split(":")) in row
    sharded, _ = run_pipeline(tmp_path / f"x.{ending}", reference=str(library / "genome.fa"), shards=2)
    assert contents(sharded) == contents(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-4], "it ends after"),
        (lambda rows: rows + rows[:4], "it has more than the 16 reads"),
        (lambda rows: rows[:-8] + rows[-4:] + rows[-8:-4], "read 15: .* the UMIs are out of step"),
    ],
)
def test_umis_that_are_out_of_step_are_refused(tmp_path, run_pipeline, change, message):
    folder = shutil.copytree(CASES / "barcode-read/in", tmp_path / "in")
    first, umis, second = sorted(folder.iterdir())
    umis.write_bytes(b"".join(change(gzip.decompress(umis.read_bytes()).splitlines(keepends=True))))
    (folder / "samples.csv").write_text(f"sample,r1,r2,fastq_umi\ns,{first.name},{second.name},{umis.name}\n")
    with pytest.raises(InputError, match=message):
        run_pipeline(folder, reference=str(CASES / "barcode-read/ref.fa"))


def test_reads_of_another_species_are_a_doubt_in_a_run_and_in_the_command(library, tmp_path, run_pipeline):
    rng, fasta = random.Random(1), str(library / "genome.fa")
    reads = tmp_path / "dan.fq"
    reads.write_text(
        "".join(f"@r{n}\n{''.join(rng.choices('ACGT', k=80))}\n+\n{'I' * 80}\n" for n in range(100))
    )
    with pytest.raises(DoubtfulResult, match=r"Only 0 % of the 100 reads of 'dan' are mapped.*\[few-mapped"):
        run_pipeline(reads, reference=fasta)
    with pytest.raises(DoubtfulResult, match="few-mapped"):
        genomics.align(fasta, [reads], tmp_path / "out.bam")
    assert not (tmp_path / "out.bam").exists()


def test_unaligned_reads_with_no_reference_and_an_empty_sample_are_doubts(tmp_path, run_pipeline):
    folder = shutil.copytree(CASES / "ubam-ending/in", tmp_path / "in")
    write_bam(folder / "nobody.bam", [])
    for name in (
        "clover.ubam.pbi",
        "run.html",
        "ann_fastqc.zip",
        "SampleSheet.csv",
        "x_S1_L001_I1_001.fastq.gz",
    ):
        (folder / name).write_text(f"[Header] {name}")
    with pytest.raises(DoubtfulResult) as result:
        run_pipeline(folder)
    assert [doubt.kind for doubt in result.value.doubts] == ["unaligned-reads", "empty-sample"]
