import csv
import random

import numpy as np
import pysam
import pytest

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.duplicates import marking as duplicates
from tailrace.genomics.duplicates import tables
from tailrace.genomics.duplicates.contests import NOBODY
from tailrace.genomics.duplicates.optical import near_a_better_copy
from tailrace.genomics.sorter import merging
from tailrace.sdk.doubts import DoubtfulResult
from tests.genomics.reads import (
    CONTIGS,
    awkward_lines,
    crowded_pairs,
    duplicate_flags,
    in_pysam,
    in_samtools,
    line,
    marked_by,
    needs,
    raw_records,
    sorted_by_pysam,
    write_bam,
)

ORACLES = [in_pysam, pytest.param(in_samtools, marks=needs("samtools"))]


@pytest.mark.parametrize("samtools", ORACLES)
@pytest.mark.parametrize("seed", range(3))
def test_duplicate_flags_equal_samtools(tmp_path, monkeypatch, samtools, seed):
    source = write_bam(tmp_path / "in.bam", crowded_pairs(seed))
    expected = duplicate_flags(marked_by(samtools, source, tmp_path))
    assert 0.3 < sum(expected.values()) / len(expected) < 0.8
    genomics.markdup(source, tmp_path / "ours.bam")
    assert duplicate_flags(tmp_path / "ours.bam") == expected

    # With mates far apart, in other runs, sections and groups.
    monkeypatch.setattr(duplicates, "_GROUP_BYTES", 20_000)
    monkeypatch.setattr(tables, "_SECTION_BYTES", 1)
    genomics.markdup(tmp_path / "ordered.bam", tmp_path / "ours.bam", GenomicsOptions(memory="100K"))
    assert raw_records(tmp_path / "ours.bam") == raw_records(tmp_path / "marked.bam")


@pytest.mark.parametrize("name", ["ex1/ex1.bam", "HG00100.bam", "HG00101.bam"])
def test_real_reads_get_samtools_flags_and_figures(reference_data, tmp_path, name):
    source = sorted_by_pysam(reference_data / "genomics" / name, tmp_path / "named.bam", "natural")
    genomics.markdup(source, tmp_path / "ours.bam", GenomicsOptions(by_library=False))
    expected = marked_by(in_pysam, source, tmp_path)
    assert duplicate_flags(tmp_path / "ours.bam") == duplicate_flags(expected)
    assert (tmp_path / "ours.flagstat").read_text() == pysam.flagstat(str(tmp_path / "ours.bam"))
    assert (tmp_path / "ours.coverage").read_text() == pysam.samtools.coverage(str(tmp_path / "ours.bam"))


def test_only_the_duplicate_flag_changes(library, tmp_path):
    summary = genomics.markdup(library / "aligned.bam", tmp_path / "ours.bam")
    cleared = [
        record[:19] + bytes([record[19] & ~4]) + record[20:] for record in raw_records(tmp_path / "ours.bam")
    ]
    assert cleared == raw_records(sorted_by_pysam(library / "aligned.bam", tmp_path / "expected.bam"))
    assert 3 < summary.figures["duplicate_percent"] < 7


def test_reads_of_two_read_groups_with_one_name_are_not_mates(tmp_path):
    def pair(group, qualities):
        for flag, position in ((0x41, 10), (0x91, 90)):
            yield line("same", flag, "one", position, "4M", "ACGT", qualities, f"RG:Z:{group}")

    (worse_1, worse_2), (better_1, better_2) = pair("a", "5555"), pair("b", "IIII")
    genomics.markdup(
        write_bam(tmp_path / "in.bam", [worse_1, better_1, better_2, worse_2]), tmp_path / "out.bam"
    )
    with pysam.AlignmentFile(str(tmp_path / "out.bam")) as file:
        assert [read.get_tag("RG") for read in file if read.is_duplicate] == ["a", "a"]


def scattered_lines(rng, length):
    """Spliced reads that reach over many bins, in clumps with gaps between them."""
    clumps = [rng.randrange(1, length - 400_000) for _ in range(12)]
    for number in range(4000):
        cigar = rng.choice(
            ["30M", "30M", "5S25M", "10M3D15M5I", f"15M{rng.choice([50, 20_000, 300_000])}N15M"]
        )
        flag = rng.choice([0, 0, 0, 16, 4, 0x100, 0x200, 0x800])
        position, qualities = rng.choice(clumps) + rng.randrange(40_000), "".join(rng.choices("#5I", k=30))
        yield line(
            f"r{number}", flag, rng.choice("ac"), position, cigar, "A" * 30, qualities, mapq=number % 60
        )
    yield line("unplaced", 4, "*", 0, "*")


@pytest.mark.parametrize(("length", "suffix"), [(2**29, ".bai"), (2**31 - 1, ".csi")])
@pytest.mark.parametrize("samtools", ORACLES)
def test_samtools_finds_the_right_reads_through_our_index(tmp_path, monkeypatch, samtools, length, suffix):
    monkeypatch.setattr(merging, "_RANGE_BYTES", 50_000)
    rng, out = random.Random(length), tmp_path / "out.bam"
    source = write_bam(tmp_path / "in.bam", scattered_lines(rng, length), dict.fromkeys("abc", length))
    (tmp_path / "out.bam.csi").write_text("an old index")
    genomics.sort(source, out, index=True)
    assert [file.name for file in tmp_path.glob("out.bam.*")] == [f"out.bam{suffix}"]

    with pysam.AlignmentFile(str(out)) as file:
        spans = [
            (r.reference_name, r.reference_start, r.reference_end or r.reference_start + 1, r.query_name)
            for r in file
        ]
    regions = [
        (contig, max(0, start + rng.randint(-9999, 99_999)))
        for contig, start, *_ in rng.sample(spans[:-1], 60)
    ]
    expected = [
        n
        for c, at in regions
        for contig, start, end, n in spans
        if contig == c and start < at + 500 and end > at
    ]
    found = samtools("view", str(out), *(f"{contig}:{at + 1}-{at + 500}" for contig, at in regions), "b", "*")
    assert [row.split("\t")[0] for row in found.splitlines()] == [*expected, "unplaced"]
    counts = samtools("idxstats", str(out))
    (tmp_path / f"out.bam{suffix}").unlink()
    assert counts == samtools("idxstats", str(out))


@pytest.mark.parametrize("samtools", ORACLES)
def test_flagstat_and_coverage_are_samtools_text(tmp_path, monkeypatch, samtools):
    monkeypatch.setattr(merging, "_RANGE_BYTES", 20_000)
    lines = [*scattered_lines(random.Random(1), 500_000), *crowded_pairs(1, 300)]
    lines.append(line("past-the-end", 0, "one", 2999, "4M", "ACGT", "IIII"))
    source = write_bam(tmp_path / "in.bam", lines, dict.fromkeys("abc", 500_000) | CONTIGS)
    genomics.markdup(source, tmp_path / "out.bam")
    assert (tmp_path / "out.coverage").read_text() == samtools("coverage", str(tmp_path / "out.bam"))
    genomics.markdup(write_bam(source, awkward_lines(1)), tmp_path / "out.bam")
    assert (tmp_path / "out.flagstat").read_text() == samtools("flagstat", str(tmp_path / "out.bam"))


def test_a_cigar_too_long_for_its_field_counts_in_full(tmp_path):
    lines = [line(name, 16, "two", 1, "1M1I" * 40_000, "A" * 80_000, "I" * 80_000) for name in "ab"]
    genomics.markdup(write_bam(tmp_path / "in.bam", lines), tmp_path / "out.bam")
    assert "two\t1\t100000\t2\t40000\t40\t0.8\t40\t30\n" in (tmp_path / "out.coverage").read_text()
    assert pysam.view("-c", str(tmp_path / "out.bam"), "two:39999-40000") == "2\n"


def test_reads_of_two_samples_are_never_duplicates_of_each_other(tmp_path):
    lines = [line(group, 0, "one", 1, "4M", "ACGT", "IIII", f"RG:Z:{group}") for group in "ab"]
    source = write_bam(tmp_path / "in.bam", lines, header=["@RG\tID:a\tSM:ann", "@RG\tID:b\tSM:bob"])
    assert genomics.markdup(source, tmp_path / "out.bam").figures["duplicate_percent"] == 0


def lab_reads(seed, *, singles=True):
    """Crowded reads with Illumina's names, UMIs, two libraries in three read groups, and SA tags."""
    rng, spots, traits = random.Random(seed), {}, {}
    for text in crowded_pairs(seed, 900):
        name, flag, *rest = text.split("\t")
        if not singles and int(flag) & 1 == 0:
            continue
        spot = f"{rng.choice([1101, 1102])}:{rng.randrange(400)}:{rng.randrange(400)}:{len(spots)}"
        own = [f"RG:Z:{rng.choice('abc')}", *rng.sample(["RX:Z:AA", "RX:Z:AC"], rng.random() < 0.9)]
        tags = traits.setdefault(name, own + ["SA:Z:one,400,+,20M,60,0;"] * rng.getrandbits(1))
        yield "\t".join([spots.setdefault(name, f"M1:7:FC:1:{spot}"), str(int(flag) & ~0x400), *rest, *tags])


GROUPS = ["@RG\tID:a\tSM:s\tLB:one", "@RG\tID:b\tSM:s\tLB:two", "@RG\tID:c\tSM:s\tLB:one"]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"barcode_tag": "none"}, []),
        ({}, ["--barcode-tag", "RX"]),
        ({"barcode_tag": "RX"}, ["--barcode-tag", "RX"]),
        ({"mark_supplementary": True, "barcode_tag": "none"}, ["-S"]),
        (
            {"mark_supplementary": True, "barcode_tag": "RX", "optical_distance": 50},
            ["-S", "--barcode-tag", "RX"],
        ),
    ],
)
def test_each_way_of_marking_gives_samtools_flags(tmp_path, options, flags):
    source = write_bam(tmp_path / "in.bam", lab_reads(1), header=GROUPS)
    genomics.markdup(
        source, tmp_path / "ours.bam", GenomicsOptions(by_library=False, memory="100K", **options)
    )
    assert duplicate_flags(tmp_path / "ours.bam") == duplicate_flags(
        marked_by(in_pysam, source, tmp_path, *flags)
    )


def test_libraries_are_marked_as_if_each_were_alone(tmp_path):
    lines, expected = list(lab_reads(2)), {}
    for is_second in (False, True):
        part = write_bam(
            tmp_path / "part.bam", [r for r in lines if ("RG:Z:b" in r) == is_second], header=GROUPS
        )
        expected |= duplicate_flags(marked_by(in_pysam, part, tmp_path, "--barcode-tag", "RX"))
    genomics.markdup(write_bam(tmp_path / "in.bam", lines, header=GROUPS), tmp_path / "ours.bam")
    assert duplicate_flags(tmp_path / "ours.bam") == expected
    rows = list(
        csv.DictReader((tmp_path / "ours.markdup.metrics").read_text().splitlines()[4:], delimiter="\t")
    )
    assert [row["LIBRARY"] for row in rows] == ["one", "two"]
    counted = sum(int(row["UNPAIRED_READ_DUPLICATES"]) + 2 * int(row["READ_PAIR_DUPLICATES"]) for row in rows)
    assert counted == pytest.approx(sum(expected.values()), abs=2)  # A failed mate leaves half a pair.


def duplicate_types(path):
    with pysam.AlignmentFile(str(path)) as file:
        return {(r.query_name, r.flag & 0x9C0): r.get_tag("dt") for r in file if r.has_tag("dt")}


@pytest.mark.parametrize("distance", [30, 100])
def test_optical_duplicates_are_samtools(tmp_path, monkeypatch, run_pipeline, distance):
    monkeypatch.setattr(merging, "_RANGE_BYTES", 20_000)
    lines = list(lab_reads(distance, singles=False))
    broken = {row.split("\t")[0] for row in lines if int(row.split("\t")[1]) & 4}
    source = write_bam(
        tmp_path / "in.bam", [row for row in lines if row.split("\t")[0] not in broken], header=GROUPS
    )
    expected = duplicate_types(marked_by(in_pysam, source, tmp_path, "-d", str(distance)))
    assert set(expected.values()) == {"SQ", "LB"}
    options = {"by_library": False, "optical_distance": distance, "barcode_tag": "none"}
    whole, summary = run_pipeline(source, **options)
    assert duplicate_types(whole / "in.bam") == expected
    assert summary.figures["optical_duplicate_percent"] > 0
    sharded, _ = run_pipeline(source, shards=3, memory="100K", **options)
    assert {f.name: f.read_bytes() for f in sharded.iterdir()} == {
        f.name: f.read_bytes() for f in whole.iterdir()
    }
    genomics.markdup(whole / "in.bam", tmp_path / "again.bam", GenomicsOptions(**options))
    assert raw_records(tmp_path / "again.bam") == raw_records(whole / "in.bam")


def test_an_option_that_finds_nothing_to_work_on_is_a_doubt_or_a_warning(tmp_path):
    source, options = (
        write_bam(tmp_path / "in.bam", [line("a")]),
        GenomicsOptions(barcode_tag="RX", optical_distance=9),
    )
    with pytest.raises(DoubtfulResult, match="has the tag RX"):
        genomics.markdup(source, tmp_path / "out.bam", options)
    assert not (tmp_path / "out.bam").exists()
    accepted = options.model_copy(update={"accept": ["no-barcodes"]})
    doubt, warning = genomics.markdup(source, tmp_path / "out.bam", accepted).warnings
    assert "[no-barcodes]" in doubt and "optical_distance had no effect" in warning


def optical_pairs(metrics):
    return next(csv.DictReader(metrics.read_text().splitlines()[4:], delimiter="\t"))[
        "READ_PAIR_OPTICAL_DUPLICATES"
    ]


@pytest.mark.parametrize(
    ("name", "expected"), [("A00123:4:F:1:1101:{}:7", "2"), ("M01:4:F:1:1101:{}:7", "1"), ("r{}", "")]
)
def test_a_run_counts_optical_duplicates_by_the_sequencer_or_leaves_them_blank(
    tmp_path, run_pipeline, name, expected
):
    mates = ((0x41, 10), (0x91, 90))
    lines = [line(name.format(x), flag, "one", at) for x in (1000, 1005, 3000) for flag, at in mates]
    output, _ = run_pipeline(source := write_bam(tmp_path / "in.bam", lines))
    assert optical_pairs(output / "in.markdup.metrics") == expected
    assert duplicate_types(output / "in.bam") == {}
    genomics.markdup(source, tmp_path / "out.bam")
    assert optical_pairs(tmp_path / "out.markdup.metrics") == ""


@pytest.mark.parametrize("distance", [1, 7, 40])
def test_the_grid_finds_the_optical_duplicates_that_comparing_all_pairs_does(distance):
    rng = np.random.default_rng(distance)
    tile, rank, x, y = rng.integers(0, 3, 400), rng.permutation(400), *rng.integers(0, 200, (2, 400))
    tile[300:] = rng.integers(3, 60, 100)  # Some tiles have one entry, or none that can lose.
    numbers = np.where(rng.random(400) < 0.3, NOBODY, np.arange(400))
    entries = np.stack([numbers, tile, rank, x << 32 | y], axis=1)
    is_near = np.maximum(abs(x - x[:, None]), abs(y - y[:, None])) <= distance
    is_optical = (is_near & (tile == tile[:, None]) & (rank < rank[:, None])).any(axis=1)
    expected = numbers[is_optical & (numbers != NOBODY)]
    assert sorted(near_a_better_copy(entries, slice(1, 2), distance)) == list(expected) != []


@pytest.mark.parametrize(
    ("name", "duplicates"),
    [
        ("M:1:F:1:1101:{n}:7:{umi}", 1),
        ("M:1:F:1:1101:{n}:7:r{umi}+ACGT", 1),
        ("SRR1.{n}_{umi}", 1),
        ("SRR1.{n}_ACGTACGT_{umi}", 1),
        ("HWI:1:1101:{n}:7#{umi}", 2),
        ("M:1:F:1:1101:{n}:7_1:N:0:{umi}", 2),
    ],
)
def test_umis_in_names_count_and_a_samples_index_does_not(tmp_path, name, duplicates):
    lines = [line(name.format(n=n, umi=umi)) for n, umi in enumerate(["ACGTAC", "ACGTAC", "ACGTAG"])]
    genomics.markdup(write_bam(tmp_path / "in.bam", lines), tmp_path / "out.bam")
    assert sum(duplicate_flags(tmp_path / "out.bam").values()) == duplicates


def test_only_the_long_reads_of_a_mixed_file_are_spared(tmp_path):
    lines = [
        line(f"{group}{n}", 0, "one", 1, "4M", "ACGT", "IIII", f"RG:Z:{group}")
        for group in "ab"
        for n in (1, 2)
    ]
    header = ["@RG\tID:a\tPL:ILLUMINA", "@RG\tID:b\tPL:ONT"]
    genomics.markdup(write_bam(tmp_path / "in.bam", lines, header=header), tmp_path / "out.bam")
    assert [name for (name, *_), is_marked in duplicate_flags(tmp_path / "out.bam").items() if is_marked] == [
        "a2"
    ]


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("header", [[], ["@RG\tID:g\tLB:old"]])
def test_a_sheets_libraries_apply_to_aligned_reads(tmp_path, run_pipeline, shards, header):
    (tmp_path / "in").mkdir()
    for name in "abc":
        tags = ["RG:Z:g"] * len(header)
        write_bam(
            tmp_path / f"in/{name}.bam", [line(name, 0, "one", 1, "4M", "ACGT", "IIII", *tags)], header=header
        )
    (tmp_path / "in/samples.csv").write_text("sample,bam,library\ns,a.bam,x\ns,b.bam,y\ns,c.bam,x\n")
    output, _ = run_pipeline(tmp_path / "in", shards=shards)
    assert [name for (name, *_), is_marked in duplicate_flags(output / "s.bam").items() if is_marked] == ["c"]
