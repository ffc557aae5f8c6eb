"""A shard fetches only its part of the input."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.generators.genomics import write_reads
from deploy.transfer import transfer
from tailrace.plan.recipes import Request
from tailrace.runner.run import Run, new_record
from tailrace.store.run_records import Process
from tests.cluster.lake import DAY
from tests.core.conftest import prepare


def fetched_by_shards(lake, proxy, pipeline, stage):
    """Run up to `stage` in three shards. For each of its shards, the bytes fetched of each landed file."""
    run = Run(lake.workspace, new_record(pipeline, DAY, process=Process.this()))
    prepare(run, Request(DAY, options={"shards": 3}))
    names = [declared.name for declared in run.feed.pipeline.stages]
    for name in names[: names.index(stage) + 1]:
        shards = []
        for shard in run.stages.plan(name):
            with proxy.recording() as requests:
                run.stages.run_shard(name, shard)
            shards.append(Counter())
            for request in requests:
                if request.matches("GET", "/landing/"):
                    shards[-1][request.key.rpartition("/")[2]] += request.sent
    assert len(shards) == 3
    return shards


@pytest.mark.parametrize(
    ("pipeline", "stage", "files"),
    [
        ("traces", "read", ["test.csv", "train.csv", "val.csv"]),
        ("pods", "check", ["inference.csv", "training.csv"]),
    ],
)
def test_a_file_that_is_not_cut_goes_to_one_shard(lake, s3, pipeline, stage, files):
    lake.land(pipeline)

    shards = fetched_by_shards(lake, s3, pipeline, stage)

    assert [sum(name in shard for shard in shards) for name in files] == [1] * len(files)


def test_a_words_shard_fetches_its_row_groups_of_one_column(lake, s3, tmp_path):
    noise, file = random.Random(0), tmp_path / "corpus.parquet"
    columns = {
        name: [noise.randbytes(500).hex(" ", 4) for _ in range(1800)] for name in ("contents", "other")
    }
    pq.write_table(pa.table(columns), file, row_group_size=300, compression="none")
    transfer(file, lake.workspace.landing / "words" / DAY)

    shares = [shard.total() / file.stat().st_size for shard in fetched_by_shards(lake, s3, "words", "count")]

    assert all(0.15 < share < 0.25 for share in shares), shares  # A third of one column in two.


def test_a_genomics_shard_fetches_its_range_of_a_bam(lake, s3, tmp_path):
    write_reads(file := tmp_path / "sample.bam", 30_000, binned=False)
    transfer(file, lake.workspace.landing / "genomics" / DAY)

    shards = fetched_by_shards(lake, s3, "genomics", "sort")
    shares = [shard.total() / file.stat().st_size for shard in shards]

    assert all(0.3 < share < 0.5 for share in shares), shares  # A third, and the header.
