import itertools
import tempfile
from dataclasses import replace

import pytest

from benchmarks.generators.genomics import write_reads
from tailrace import genomics
from tailrace.genomics.pipeline import PIPELINE
from tailrace.genomics.sorter import engines, tensors
from tailrace.sdk.direct import direct_job, find_inputs, run_stages


@pytest.fixture(autouse=True)
def leaves_no_temporary_files(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("REF_PATH", str(folder / "%s"))  # So that samtools asks no server for a reference.
    yield
    assert list(folder.glob("tailrace*")) == []


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A folder with aligned.bam, its genome.fa, and its reads as r_1.fq and r_2.fq.gz."""
    folder = tmp_path_factory.mktemp("library")
    write_reads(folder / "aligned.bam", 3000, depth=8).write_fasta(folder / "genome.fa")
    genomics.convert(folder / "aligned.bam", folder / "r_1.fq", mate_output=folder / "r_2.fq.gz")
    return folder


@pytest.fixture
def with_tensorflow(monkeypatch):
    """So that small files are ordered by the engine of large ones."""
    monkeypatch.setattr(engines, "SMALL_BYTES", 0)
    tensors.device()  # NumPy would stand in while it loads.


@pytest.fixture
def run_pipeline(tmp_path):
    """Run all stages on a folder. Gives the output's folder and the summary."""
    numbers = itertools.count()

    def run(folder, **options):
        output = tmp_path / f"output-{next(numbers)}"
        output.mkdir()
        inputs, unread = find_inputs(PIPELINE, folder)
        with direct_job(genomics.GenomicsOptions(**options), inputs, output) as job:
            return output, run_stages(PIPELINE, replace(job, unread=unread))

    return run
