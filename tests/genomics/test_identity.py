"""Whose reads these are. `benchmarks.genomics_identity` has the same trials in large numbers."""

import shutil

import numpy as np
import pysam
import pytest

import tailrace
from benchmarks.generators.genomics_people import Population, alone
from benchmarks.genomics_identity import trials
from tailrace.genomics.identity import windows
from tailrace.genomics.identity.alleles import Alleles
from tailrace.genomics.identity.rows import read_rows
from tailrace.genomics.pipeline import PIPELINE
from tailrace.genomics.sorter import merging
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.errors import TailraceError
from tests.genomics.reads import contents, line, needs, write_bam


@pytest.fixture
def people():
    return Population.random(1, windows=30, sites=500)


def deliver(people, folder, depth=5, **samples):
    folder.mkdir(parents=True)
    for name, lanes in samples.items():
        for number, lane in enumerate(lanes, 1):
            people.write_bam(
                folder / f"{name}_L00{number}.bam", lane, depth, {"ID": f"{name}.{number}", "SM": name}
            )
    return folder


def verdicts(folder, kind):
    return {(row.first, row.second): row.verdict for row in read_rows(folder) if row.kind == kind}


@pytest.mark.parametrize("number", range(5, 10))
def test_simulated_counts_get_the_right_verdicts(tmp_path, number):
    assert [kind for kind, is_right in trials(tmp_path, number) if not is_right] == []


def test_a_siblings_lane_is_caught_and_named(people, tmp_path, run_pipeline):
    ann, bob = map(alone, people.siblings())
    folder = deliver(people, tmp_path / "in", ann=[ann, ann], bob=[bob, ann, bob])
    with pytest.raises(
        DoubtfulResult, match=r"of 'bob' are different individuals.* 'bob.2' differs from 2"
    ) as result:
        run_pipeline(folder)
    assert [doubt.kind for doubt in result.value.doubts] == ["mixed-lanes"]
    output, _ = run_pipeline(folder, accept=["mixed-lanes"])
    assert verdicts(output, "lanes") == {
        ("ann.1", "ann.2"): "same",
        ("bob.1", "bob.2"): "different",
        ("bob.1", "bob.3"): "same",
        ("bob.2", "bob.3"): "different",
    }
    assert not list(run_pipeline(folder, check_identity=False)[0].glob("*.alleles"))


def test_contamination_from_outside_is_estimated_with_the_reference(people, tmp_path, run_pipeline):
    folder = deliver(people, tmp_path / "in", 20, cat=[[(people.person(), 0.9), (people.person(), 0.1)]])
    fasta = str(people.write_fasta(tmp_path / "genome.fa"))
    _, summary = run_pipeline(folder, reference=fasta, accept=["contamination"])
    assert 7 <= summary.details["samples"][0]["contamination_percent"] <= 14
    assert "'cat' is contaminated" in summary.warnings[0]


def test_a_tumour_and_its_normal_are_reported_as_one_and_any_shards_agree(
    people, tmp_path, run_pipeline, monkeypatch
):
    monkeypatch.setattr(merging, "_RANGE_BYTES", 50_000)
    monkeypatch.setattr(windows, "_MOST_WINDOWS", 24)
    normal, fasta = people.person(), str(people.write_fasta(tmp_path / "genome.fa"))
    samples = {"n": [alone(normal)], "t": [people.tumour(normal, 0.5, 0.9)], "x": [alone(people.person())]}
    folder = deliver(people, tmp_path / "in", 20, **samples)
    whole, _ = run_pipeline(folder, reference=fasta)
    assert verdicts(whole, "samples") == {
        ("n", "t"): "same",
        ("n", "x"): "different",
        ("t", "x"): "different",
    }
    assert len(Alleles.open(whole / "n.alleles").windows) == 24
    assert contents(run_pipeline(folder, reference=fasta, shards=3, memory="300K")[0]) == contents(whole)


def test_a_name_must_stay_with_its_individual_across_deliveries(people, tmp_path):
    ann, sister = map(alone, people.siblings())

    def run(day, individual):
        folder = deliver(people, tmp_path / day, 12, ann=[individual], control=[alone(people.person())])
        tailrace.run("genomics", day, input=folder, home=tmp_path / "home")
        rows = PIPELINE.tables["identity"](tmp_path / "home/published/genomics" / day).to_pylist()
        return [(row["first"], row["second"], row["verdict"]) for row in rows if row["kind"] == "earlier"]

    assert run("2026-01-01", ann) == []
    assert sorted(run("2026-01-02", ann)) == [
        ("ann", "2026-01-01", "same"),
        ("control", "2026-01-01", "different"),
    ]
    with pytest.raises(TailraceError, match="'ann' is not the individual who had that name in 2026-01-02"):
        run("2026-01-03", sister)


def test_counts_are_those_of_a_pile_up_and_overlapping_mates_count_once(tmp_path, run_pipeline):
    rng, lines = np.random.default_rng(1), []
    for number in range(300):
        cigar = rng.choice(["40M", "5S35M", "15M3D20M5I", "20M600N20M"])
        bases, qualities = ("".join(rng.choice(list(letters), 40)) for letters in ("ACGTN", "#5I"))
        flag, mapq = rng.choice([0, 16, 0x100]), rng.choice([5, 60, 60])
        lines.append(
            line(f"r{number}", flag, "one", rng.integers(1, 2000), cigar, bases, qualities, mapq=mapq)
        )
    for flag, position, mate in ((99, 1, 21), (147, 21, 1)):
        lines.append(f"pair\t{flag}\ttwo\t{position}\t60\t40M\t=\t{mate}\t0\t{'A' * 40}\t*")
    output, _ = run_pipeline(write_bam(tmp_path / "s.bam", lines))
    expected = np.zeros((4, 4096), np.int64)
    with pysam.AlignmentFile(str(output / "s.bam")) as file:
        for read in (
            read for read in file.fetch("one") if read.mapping_quality == 60 and not read.flag & 0x500
        ):
            inner = {site for start, end in read.get_blocks() for site in range(start + 5, end - 5)}
            for cycle, site in read.get_aligned_pairs(matches_only=True):
                if site in inner and read.query_qualities[cycle] > 2 and read.query_sequence[cycle] != "N":
                    expected["ACGT".index(read.query_sequence[cycle]), site] += 1
    alleles = Alleles.open(output / "s.alleles")
    *own, pair = np.split(alleles.counts(0), len(alleles.windows), axis=1)
    assert np.array_equal(np.hstack(own), expected[:, : 512 * len(own)]) and expected.any()
    assert pair[0, :60].tolist() == [0] * 5 + [1] * 50 + [0] * 5


def test_real_reads_are_not_held(reference_data, tmp_path, run_pipeline):
    (tmp_path / "in").mkdir()
    for name in ("HG00100.bam", "HG00101.bam"):
        shutil.copy(reference_data / "genomics" / name, tmp_path / "in")
    assert set(verdicts(run_pipeline(tmp_path / "in")[0], "contamination").values()) == {"not checked"}
    folder = reference_data / "genomics/ex1"
    assert run_pipeline(folder / "ex1.bam", reference=str(folder / "ex1.fa"))[1].doubts == []


@needs("bwa")
def test_real_raw_reads_raise_no_doubt(reference_data, tmp_path, run_pipeline):
    folder = reference_data / "genomics/ex1"
    (tmp_path / "in").mkdir()
    for mate in (1, 2):
        shutil.copy(folder / f"reads_{mate}.fq.gz", tmp_path / "in")
    assert run_pipeline(tmp_path / "in", reference=str(folder / "ex1.fa"))[1].warnings == []
