import gzip
import itertools
import os
import shutil
import weakref

import pysam
import pytest

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.sorter import merging, runs, tensors
from tailrace.sdk.errors import InputError, UsageError
from tests.genomics.reads import (
    CASES,
    ORDERS,
    awkward_lines,
    header_lines,
    line,
    ordered_by_pysam,
    raw_records,
    sam_lines,
    sorted_by_pysam,
    split_bam,
    write_bam,
)


@pytest.fixture
def small_ranges(monkeypatch, with_tensorflow):
    """So that small files go through tf.data in many ranges, as large ones do."""
    monkeypatch.setattr(merging, "_RANGE_BYTES", 16 << 10)
    monkeypatch.setattr(merging, "_RANGE_BLOCKS_A_RUN", 1)
    monkeypatch.setattr(runs, "_SPILL_TASK_BYTES", 32 << 10)


def assert_sorts_as_pysam(source, folder, orders=ORDERS):
    for order in orders:
        expected = sorted_by_pysam(source, folder / "expected.bam", order)
        for memory in (None, "40K"):
            genomics.sort(source, folder / "ours.bam", GenomicsOptions(order=order, memory=memory))
            assert raw_records(folder / "ours.bam") == raw_records(expected), (source, order, memory)


@pytest.mark.parametrize("seed", range(3))
def test_awkward_reads_sort_as_in_pysam(tmp_path, seed, small_ranges):
    assert_sorts_as_pysam(write_bam(tmp_path / "in.bam", awkward_lines(seed)), tmp_path)


@pytest.mark.parametrize("name", ["ex1/ex1.bam", "HG00100.bam", "HG00101.bam"])
def test_real_reads_sort_as_in_pysam(reference_data, tmp_path, name):
    assert_sorts_as_pysam(reference_data / "genomics" / name, tmp_path)


@pytest.mark.slow
def test_the_specifications_edge_cases_sort_as_in_pysam(reference_data, tmp_path):
    sources = sorted((reference_data / "genomics/hts-specs").glob("*.sam*"))
    assert len(sources) == 41
    for source in sources:
        assert_sorts_as_pysam(source, tmp_path, ["coordinate"])
        genomics.convert(source, tmp_path / "in.bam")
        assert_sorts_as_pysam(tmp_path / "in.bam", tmp_path, ["natural", "lexicographical"])
        genomics.convert(tmp_path / "in.bam", tmp_path / "in.agd")
        genomics.convert(tmp_path / "in.agd", tmp_path / "back.bam")
        assert split_bam(tmp_path / "back.bam") == split_bam(tmp_path / "in.bam"), source
        genomics.markdup(tmp_path / "in.bam", tmp_path / "marked.bam")
        assert (tmp_path / "marked.flagstat").read_text() == pysam.flagstat(str(tmp_path / "marked.bam")), (
            source
        )


@pytest.mark.parametrize("order", ORDERS)
def test_a_small_file_gets_the_same_bytes_without_tensorflow(tmp_path, request, order):
    source, options = (
        write_bam(tmp_path / "in.bam", awkward_lines(7)),
        GenomicsOptions(order=order, memory="60K"),
    )
    assert genomics.sort(source, tmp_path / "numpy.bam", options).details["devices"] == []
    request.getfixturevalue("with_tensorflow")
    assert genomics.sort(source, tmp_path / "tensorflow.bam", options).details["devices"] != []
    assert (tmp_path / "numpy.bam").read_bytes() == (tmp_path / "tensorflow.bam").read_bytes()


def test_tensorflow_takes_over_from_numpy_at_any_moment(library, tmp_path, monkeypatch, small_ranges):
    options, results = GenomicsOptions(memory="700K", threads=2), set()
    for moment in (0, 1, 9, 20, 35, 10**9):
        looks = itertools.count()
        monkeypatch.setattr(tensors, "is_loaded", lambda looks=looks, moment=moment: next(looks) >= moment)
        genomics.sort(library / "aligned.bam", tmp_path / "out.bam", options)
        results.add((tmp_path / "out.bam").read_bytes())
    assert len(results) == 1 and next(looks) > 35


def test_nameless_reads_of_cram_files_get_distinct_names(tmp_path):
    lanes = [CASES / "cram-without-names" / name for name in ("lane1.cram", "lane2.cram")]
    genomics.merge([*lanes, shutil.copy(lanes[1], tmp_path)], tmp_path / "out.bam")
    names = sorted(row.split("\t")[0] for row in sam_lines(tmp_path / "out.bam"))
    assert names == sorted(["lane1.cram:1", "lane2.cram-2:1", "lane2.cram-3:1"] * 2)


def test_a_position_past_what_bam_holds_is_refused_with_the_limit(tmp_path):
    (tmp_path / "in.sam").write_text(
        "@SQ\tSN:one\tLN:5000000000\n" + line("a", position=4_000_000_000) + "\n"
    )
    with pytest.raises(InputError, match="past 2,147,483,647, which is the limit"):
        genomics.sort(tmp_path / "in.sam", tmp_path / "out.sam")


def test_the_bytes_are_the_same_for_any_threads_and_memory(library, tmp_path, small_ranges):
    results = set()
    for threads, memory in [(1, None), (2, "100K"), (5, "700K")]:
        options = GenomicsOptions(threads=threads, memory=memory)
        genomics.markdup(library / "aligned.bam", tmp_path / "out.bam", options)
        results.add(tuple(file.read_bytes() for file in sorted(tmp_path.iterdir())))
    assert [len(files) for files in results] == [7]


@pytest.mark.parametrize(
    ("order", "fields"),
    [
        ("coordinate", "SO:coordinate"),
        ("natural", "SO:queryname\tSS:queryname:natural"),
        ("lexicographical", "SO:queryname\tSS:queryname:lexicographical"),
    ],
)
def test_the_header_states_the_order_and_chains_our_program(library, tmp_path, order, fields):
    genomics.sort(library / "aligned.bam", tmp_path / "once.bam")
    genomics.sort(tmp_path / "once.bam", tmp_path / "twice.bam", GenomicsOptions(order=order))
    lines = header_lines(tmp_path / "twice.bam")
    assert lines[0] == f"@HD\tVN:1.6\t{fields}"
    assert lines[1:-2] == header_lines(library / "aligned.bam")[1:]
    assert lines[-1].startswith("@PG\tID:tailrace.1\tPN:tailrace\tPP:tailrace\t")


def test_a_huge_header_and_no_records(tmp_path):
    contigs = {f"scaffold-{number}": 1000 + number for number in range(20_000)}
    summary = genomics.markdup(write_bam(tmp_path / "in.bam", [], contigs), tmp_path / "out.bam")
    assert summary.rows_out == 0
    assert len(pysam.idxstats(str(tmp_path / "out.bam")).splitlines()) == 20_001


def test_sam_as_editors_save_it_and_cram_give_the_bam_files_records(library, tmp_path):
    expected = sam_lines(sorted_by_pysam(library / "aligned.bam", tmp_path / "expected.bam"))
    text = pysam.view("-h", "--no-PG", str(library / "aligned.bam"))
    (tmp_path / "in.sam.gz").write_bytes(
        gzip.compress(("\ufeff" + text + "\n").replace("\n", "\r\n").encode(), 1)
    )
    genomics.sort(tmp_path / "in.sam.gz", tmp_path / "out.sam")
    assert sam_lines(tmp_path / "out.sam") == expected

    options, before = GenomicsOptions(reference=str(library / "genome.fa")), set(library.iterdir())
    copy = shutil.copy(library / "genome.fa", tmp_path)
    genomics.convert(library / "aligned.bam", tmp_path / "in.cram", GenomicsOptions(reference=copy))
    assert genomics.flagstat(tmp_path / "in.cram").rows_in == len(expected)  # By the path in its header.
    os.remove(copy)
    genomics.sort(tmp_path / "in.cram", tmp_path / "out.bam", options)
    assert [row.split("\t")[:11] for row in sam_lines(tmp_path / "out.bam")] == [
        r.split("\t")[:11] for r in expected
    ]
    assert set(library.iterdir()) == before
    with pytest.raises(InputError, match="Name that file with the option `reference`"):
        genomics.sort(tmp_path / "in.cram", tmp_path / "out.bam")
    (tmp_path / "cut.cram").write_bytes((tmp_path / "in.cram").read_bytes()[:-38])
    with pytest.raises(InputError, match="cut short"):
        genomics.sort(tmp_path / "cut.cram", tmp_path / "out.bam", options)


def test_slips_in_the_arguments_are_named_before_any_work(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="this is a folder"):
        genomics.markdup(library / "aligned.bam", ".")
    with pytest.raises(InputError, match=r"typo\.fa: no such file"):
        genomics.convert(library / "aligned.bam", "out.cram", GenomicsOptions(reference="typo.fa"))


@pytest.mark.parametrize("command", ["sort", "convert"])
def test_an_old_index_does_not_outlast_its_bam(library, tmp_path, command):
    genomics.sort(library / "aligned.bam", tmp_path / "out.bam", index=True)
    getattr(genomics, command)(library / "aligned.bam", tmp_path / "out.bam")
    assert os.listdir(tmp_path) == ["out.bam"]


def test_an_input_is_never_the_output(library):
    with pytest.raises(UsageError, match="this is an input too"):
        genomics.sort(library / "aligned.bam", library / "." / "aligned.bam")


@pytest.mark.parametrize("order", ORDERS)
def test_merging_equals_samtools(tmp_path, order):
    parts = [
        sorted_by_pysam(
            write_bam(tmp_path / "in.bam", awkward_lines(seed, 200)), tmp_path / f"{seed}.bam", order
        )
        for seed in range(3)
    ]
    ordered_by_pysam("merge", parts, tmp_path / "expected.bam", order)
    genomics.merge(parts, tmp_path / "ours.bam", GenomicsOptions(order=order, memory="100K"))
    assert raw_records(tmp_path / "ours.bam") == raw_records(tmp_path / "expected.bam")


def test_merging_unites_contigs_and_renames_clashing_ids(tmp_path):
    def part(sample, contigs):
        lines = [
            line(f"{sample}-{contig}", 0, contig, 5, "4M", "ACGT", "*", "RG:Z:1", "PG:Z:p")
            for contig in contigs
        ]
        header = [f"@RG\tID:1\tSM:{sample}", f"@PG\tID:p\tCL:{sample}"]
        return write_bam(tmp_path / f"{sample}.bam", lines, dict.fromkeys(contigs, 100), header)

    parts = [part("a", ["x", "y"]), part("b", ["z", "x"])]
    genomics.merge(parts, tmp_path / "out.bam")
    rows = [row.split("\t") for row in sam_lines(tmp_path / "out.bam")]
    assert [(row[0], row[2], *row[11:]) for row in rows] == [
        ("a-x", "x", "RG:Z:1", "PG:Z:p"),
        ("b-x", "x", "RG:Z:1-2", "PG:Z:p-2"),
        ("a-y", "y", "RG:Z:1", "PG:Z:p"),
        ("b-z", "z", "RG:Z:1-2", "PG:Z:p-2"),
    ]
    assert {"@RG\tID:1\tSM:a", "@RG\tID:1-2\tSM:b", "@PG\tID:p-2\tCL:b"} < set(
        header_lines(tmp_path / "out.bam")
    )

    genomics.merge(parts, tmp_path / "out.bam", combine_read_groups=True)
    assert {row.split("\t")[11] for row in sam_lines(tmp_path / "out.bam")} == {"RG:Z:1"}
    with pytest.raises(InputError, match=r"c\.bam, contig 'x': it is 7 bases long here and 100"):
        genomics.merge([*parts, write_bam(tmp_path / "c.bam", [], {"x": 7})], tmp_path / "out.bam")


def test_merging_names_the_record_that_is_out_of_order(tmp_path):
    good = write_bam(tmp_path / "good.bam", [line("a")])
    bad = write_bam(
        tmp_path / "bad.bam", [line("r2", position=5), line("r10", position=9), line("r3", position=7)]
    )
    with pytest.raises(
        InputError, match=r"bad\.bam, record 3: not sorted by coordinate: 'r3' belongs before 'r10'"
    ):
        genomics.merge([good, bad], tmp_path / "out.bam")
    with pytest.raises(InputError, match=r"bad\.bam, record 2: not sorted by name \(-N\)"):
        genomics.merge([good, bad], tmp_path / "out.bam", GenomicsOptions(order="lexicographical"))
    assert not (tmp_path / "out.bam").exists()


def test_a_spilled_run_is_freed(library, tmp_path, monkeypatch, with_tensorflow):
    spilled, store = weakref.WeakSet(), runs.MemoryRun.store
    alive = []

    def watched(run, *arguments, **keywords):
        alive.append(len(spilled))
        spilled.add(run)
        return store(run, *arguments, **keywords)

    monkeypatch.setattr(runs.MemoryRun, "store", watched)
    monkeypatch.setattr(runs, "_SPILL_TASK_BYTES", 4096)  # So that tf.data drives each spill.

    genomics.sort(library / "aligned.bam", tmp_path / "out.bam", GenomicsOptions(memory="500K", threads=2))

    assert len(alive) > 5 and max(alive) == 0
