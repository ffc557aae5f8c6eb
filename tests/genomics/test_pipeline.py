import shutil
from dataclasses import replace

import pysam
import pytest

from tailrace import genomics
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk.direct import direct_job
from tailrace.sdk.errors import InputError, TailraceError, UsageError
from tailrace.sdk.report.page import write_report
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import find_files, locate
from tailrace.sdk.testing import check_pipeline
from tests.genomics.reads import (
    CONTIGS,
    awkward_lines,
    contents,
    crowded_pairs,
    duplicate_flags,
    in_pysam,
    line,
    marked_by,
    needs,
    sam_lines,
    write_bam,
)
from tests.reports import body_of, drawn_charts


def run_until(last, job):
    results = {}
    for stage in PIPELINE.stages:
        results[stage.name] = [stage.run(job, shard) for shard in stage.plan(job, results)]
        if stage.name == last:
            return results
    raise AssertionError(last)


def test_the_samples_give_samtools_result(samples, tmp_path, run_pipeline, with_tensorflow):
    day = samples / "genomics/day-3"
    output, summary = run_pipeline(day)
    suffixes = [
        ".alleles",
        ".bam",
        ".bam.bai",
        ".coverage",
        ".flagstat",
        ".idxstats",
        ".markdup.metrics",
        ".stats",
    ]
    assert sorted(contents(output)) == [
        "identity.json",
        *(f"p03-{tissue}{end}" for tissue in ("normal", "tumour") for end in suffixes),
    ]
    lanes = [row for lane in sorted(day.glob("*tumour*")) for row in sam_lines(lane)]
    with pysam.AlignmentFile(str(output / "p03-tumour.bam")) as file:
        both = write_bam(tmp_path / "both.bam", lanes, dict(zip(file.references, file.lengths, strict=True)))
    assert duplicate_flags(output / "p03-tumour.bam") == duplicate_flags(marked_by(in_pysam, both, tmp_path))
    assert summary.rows_in == sum(len(sam_lines(lane)) for lane in day.iterdir())
    assert [row["step"] for row in summary.details["throughput"]] == ["sort", "mark", "merge"]
    assert summary.details["devices"] == ["CPU:0"] or "GPU" in summary.details["devices"][0]


@pytest.mark.parametrize("order", ["coordinate", "natural"])
def test_shards_change_no_byte_whatever_the_inputs_formats(library, tmp_path, run_pipeline, order):
    landing = tmp_path / "landing"
    landing.mkdir()
    with pysam.AlignmentFile(str(library / "aligned.bam")) as file:
        own = dict(zip(file.references, file.lengths, strict=True))
    lines = [*crowded_pairs(1), *awkward_lines(1)]
    write_bam(landing / "s_L001.bam", lines, CONTIGS | own, header=["@RG\tID:rg1\tSM:s"])
    genomics.convert(library / "aligned.bam", landing / "s_L002.agd", GenomicsOptions(chunk_rows=500))
    lines = [row.replace("HXXK7DSXY:1:", "HXXK7DSXY:3:") for row in sam_lines(library / "aligned.bam")]
    write_bam(landing / "s_L003.bam", lines, own, header=["@RG\tID:rg1\tSM:s"])
    (landing / "s_L004.sam").write_text(f"@SQ\tSN:chr2\tLN:{own['chr2']}\n" + line("x", 0, "chr2") + "\n")
    (landing / "fastp.json").write_text('{"summary": {}}')
    whole, summary = run_pipeline(landing, order=order, agd=True)
    sharded, _ = run_pipeline(landing, order=order, agd=True, shards=7, memory="200K")
    assert contents(sharded) == contents(whole)
    assert (
        genomics.verify(whole / "s.agd") == f"an AGD dataset of {summary.rows_in:,} records in {order} order"
    )


def test_shards_with_their_work_on_an_object_store_mark_the_same_reads(library, tmp_path, run_pipeline):
    options, work = (
        {"mark_supplementary": True, "optical_distance": 2500},
        locate(f"memory://{tmp_path.name}"),
    )
    with direct_job(
        GenomicsOptions(shards=3, **options), find_files([library / "aligned.bam"]), tmp_path / "out"
    ) as job:
        results = run_until("join", replace(job, work=work))
    remove_tree(work)
    assert len(results["pair"]) == 3
    whole, _ = run_pipeline(library / "aligned.bam", **options)
    for name in ("aligned.bam", "aligned.markdup.metrics"):
        assert (tmp_path / "out" / name).read_bytes() == (whole / name).read_bytes()


@pytest.mark.parametrize("version", ["3.0", "3.1"])
def test_a_cram_file_is_cut_between_shards(library, tmp_path, run_pipeline, version):
    source, layout = tmp_path / "s.cram", f"cram,version={version},no_ref=1,seqs_per_slice=200,lossy_names=1"
    pysam.view("-O", layout, "-o", str(source), str(library / "aligned.bam"), catch_stdout=False)
    with direct_job(GenomicsOptions(shards=3), find_files([source]), tmp_path / "out") as job:
        results = run_until("join", job)
    counts = [task["records"] for shard in results["sort"] for task in shard["tasks"]]
    assert counts == [pytest.approx(1000, abs=250)] * 3
    assert (tmp_path / "out/s.bam").read_bytes() == (run_pipeline(source)[0] / "s.bam").read_bytes()


@pytest.mark.parametrize("place", [(0, "one", 7, "4M"), (4, "*", 0, "*")])
def test_a_pile_up_on_one_key_splits_evenly(tmp_path, place):
    source = write_bam(tmp_path / "in.bam", (line(f"r{number:05}", *place) for number in range(12_000)))
    with direct_job(GenomicsOptions(shards=3), find_files([source]), tmp_path / "out") as job:
        results = run_until("join", job)
    assert len(results["sort"]) == 3
    counts = [task["steps"][0]["records"] for shard in results["merge"] for task in shard["tasks"]]
    assert counts == [pytest.approx(4000, rel=0.03)] * 3
    assert [row[:6] for row in sam_lines(tmp_path / "out/in.bam")] == [f"r{n:05}" for n in range(12_000)]


@pytest.mark.parametrize("suffix", ["run", "index", "ends"])
def test_a_damaged_work_file_is_noticed(library, tmp_path, suffix):
    with direct_job(GenomicsOptions(shards=2), find_files([library / "aligned.bam"]), tmp_path) as job:
        results = run_until("sort", job)
        file = next(job.work.rglob(f"*.{suffix}"))
        data = bytearray(file.read_bytes())
        data[-100] ^= 1
        file.write_bytes(data)
        with pytest.raises(TailraceError, match="this work file is damaged"):
            for stage in PIPELINE.stages[2:]:
                results[stage.name] = [stage.run(job, shard) for shard in stage.plan(job, results)]


def test_goodput_logs_have_personas_columns(samples, run_pipeline):
    output, summary = run_pipeline(samples / "genomics/day-1", shards=2, log_goodput=True)
    logs = {}
    for file in output.glob("goodput/*_event_log.csv"):
        columns, *rows = file.read_text().splitlines()
        logs.setdefault((file.name.rsplit("_", 3)[0], columns), []).extend(rows)
    assert set(logs) == {
        ("sort_head", "id,time"),
        ("sort_tail", "id,time,record_id,num_records"),
        ("sort_ceph_write", "timestamp,duration,bytes,key,id"),
        ("merge_head", "id,time"),
        ("merge_tail", "id,time,record_id,num_records"),
        ("merge_compression", "timestamp,duration,original_bytes,compressed_bytes"),
    }
    for event in ("sort_tail", "merge_tail"):
        rows = logs[event, "id,time,record_id,num_records"]
        assert sum(int(row.split(",")[3]) for row in rows) == summary.rows_out


def test_fastq_without_a_reference_is_refused_before_any_work(library, run_pipeline):
    with pytest.raises(UsageError, match="aligning it needs a reference genome"):
        run_pipeline(library / "r_1.fq")


def test_a_run_does_not_open_files_that_a_cram_header_names(library, tmp_path, run_pipeline):
    fasta = shutil.copy(library / "genome.fa", tmp_path)
    (tmp_path / "landing").mkdir()
    pysam.view(
        "-C",
        "-T",
        fasta,
        "-o",
        str(tmp_path / "landing/s.cram"),
        str(library / "aligned.bam"),
        catch_stdout=False,
    )
    with pytest.raises(InputError, match=r"contig 'chr1': .* option `reference`"):
        run_pipeline(tmp_path / "landing")
    assert run_pipeline(tmp_path / "landing", reference=fasta)[1].rows_out == 3000


def test_the_report_has_its_charts_and_keeps_names_as_text(library, tmp_path, run_pipeline):
    (tmp_path / "landing").mkdir()
    shutil.copy(library / "aligned.bam", tmp_path / "landing/<img src=x>.bam")
    write_bam(tmp_path / "landing/empty.bam", [])
    assert (
        write_report(
            tmp_path / "report.html", PIPELINE, run_pipeline(tmp_path / "landing", accept=["empty-sample"])[1]
        )
        == []
    )
    assert len(drawn_charts(tmp_path / "report.html")) == 4
    page = body_of(tmp_path / "report.html")
    assert "Flagstat" in page and "Estimated size" in page and "not checked" in page
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


@pytest.mark.slow
@needs("snap-aligner")
def test_the_result_is_the_same_for_any_shards_and_after_a_resume(library, tmp_path):
    for name in ("r_1.fq", "r_2.fq.gz"):
        shutil.copy(library / name, tmp_path)
    options = {"reference": str(library / "genome.fa"), "aligner": "snap", "optical_distance": 2500}
    options |= {"batch_bases": 120_000, "chunk_batches": 2}
    check_pipeline(PIPELINE, tmp_path, options, shards=(1, 2))
