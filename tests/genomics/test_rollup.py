import shutil
from dataclasses import replace

import pytest

import tailrace
from tailrace.genomics import GenomicsOptions
from tailrace.genomics.pipeline import PIPELINE
from tailrace.sdk.contract import SourceDataset
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.errors import InputError
from tailrace.sdk.storage.locations import list_files
from tests.genomics.reads import CASES, contents, needs, raw_records


def roll_up(folders, output, **options):
    output.mkdir()
    files = [
        replace(file, name=f"genomics/{folder.name}/{file.name}")
        for folder in folders
        for file in list_files(folder)
    ]
    inputs = [file for file in files if PIPELINE.rollup.recognises(file.name)]
    sources = [SourceDataset("genomics", folder.name, folder, {}) for folder in folders]
    with direct_job(GenomicsOptions(**options), inputs, output) as job:
        unread = [file for file in files if file not in inputs]
        return output, run_stages(PIPELINE.rollup, replace(job, sources=sources, unread=unread))


@needs("bwa")
@pytest.mark.parametrize("output_format", ["bam", "cram"])
def test_a_roll_up_equals_one_run_on_all_files_and_can_be_rolled_up_again(
    library, tmp_path, run_pipeline, output_format
):
    text, reference, days = (library / "r_1.fq").read_text(), shutil.copy(library / "genome.fa", tmp_path), []
    (tmp_path / "all").mkdir()
    (tmp_path / "all/panel.bed").write_text("chr1\t100\t4000\n")
    for lane, sample in enumerate(["ann", "ann", "bob", "ann"], 1):
        (day := tmp_path / f"day-{lane}").mkdir()
        for folder in (day, tmp_path / "all"):
            (folder / f"{sample}_L00{lane}.fq").write_text(text.replace("DSXY:1:", f"DSXY:{lane}:"))
        shutil.copy(tmp_path / "all/panel.bed", day)
        days.append(run_pipeline(day, reference=reference, output_format=output_format)[0])
    once, expected = run_pipeline(tmp_path / "all", reference=reference)
    early, _ = roll_up(days[:3], tmp_path / "early", reference=reference, shards=2)
    joined, summary = roll_up([early, days[3]], tmp_path / "joined", reference=reference)
    assert summary.figures == expected.figures and summary.figures["duplicate_percent"] > 50
    assert contents(joined).keys() == contents(once).keys()
    for name in (name for name in contents(once) if ".bam" not in name):
        assert (joined / name).read_bytes() == (once / name).read_bytes(), name
    if output_format == "bam":  # CRAM puts the tags in another order.
        assert raw_records(joined / "ann.bam") == raw_records(once / "ann.bam")
    with pytest.raises(InputError, match="delivered twice"):
        roll_up(
            [days[0], shutil.copytree(days[0], tmp_path / "again")], tmp_path / "twice", reference=reference
        )


@needs("minimap2")
def test_a_barcode_is_someone_else_in_each_delivery(tmp_path, run_pipeline):
    cases = [CASES / name for name in ("barcode-folders", "minknow-failed-reads")]
    days = [run_pipeline(case / "in", reference=str(case / "ref.fa"))[0] for case in cases]
    names = [sample["name"] for sample in roll_up(days, tmp_path / "joined")[1].details["samples"]]
    assert names == ["output-0_barcode01", "output-0_barcode02", "output-1_barcode01"]


def test_a_feed_with_a_window_of_all_joins_top_ups(samples, tmp_path):
    (tmp_path / "tailrace.yaml").write_text(
        "feeds: {joined: {pipeline: genomics, after: genomics, window: all}}"
    )
    lanes = sorted((samples / "genomics/day-1").glob("*tumour*"))
    for name, lane in zip(("run-a", "run-b"), lanes, strict=True):
        tailrace.run("genomics", name, input=lane, home=tmp_path)
    tailrace.run("joined", "run-b", home=tmp_path)
    joined = tmp_path / "published/joined/run-b/p01-tumour.bam"
    assert len(raw_records(joined)) == sum(len(raw_records(lane)) for lane in lanes)
