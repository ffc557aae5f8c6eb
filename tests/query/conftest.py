import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tailrace

PIPELINES = """
import json, shutil
from dataclasses import replace
from tailrace.sdk import local_copy, per_file

@per_file("*", version=1)
def mine(file, output):
    target = output / file.name.replace("--", "/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)
    return {"copied": 1, "state": 0.5}

def read_rows(dataset):
    import pyarrow
    with local_copy(dataset / "rows.json") as file:
        return pyarrow.Table.from_pylist(json.loads(file.read_text()))

declared = replace(mine, name="declared", tables={"Rows": read_rows, "parts": "parts/*.parquet"})
"""


class Home:
    """A workspace with two pipelines that publish their inputs as they are. `--` in a name becomes `/`."""

    def __init__(self, path):
        self.path = path
        (path / "pipelines").mkdir(parents=True)
        (path / "pipelines" / "mine.py").write_text(PIPELINES)

    def publish(self, partition, files, feed="mine"):
        """Each file is text, or the columns of a parquet file."""
        folder = self.path / "landing" / feed / partition
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, content in files.items():
            if isinstance(content, str):
                (folder / name).write_text(content)
            else:
                pq.write_table(pa.table(content), folder / name)
        (folder / "_SUCCESS").touch()
        return tailrace.run(feed, partition, options={"accept": "all"}, home=self.path).path

    def rows(self, sql, partial=False):
        frame = tailrace.query(sql, partial=partial, home=self.path)
        return [tuple(row) for row in frame.astype(object).where(frame.notna(), None).values]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "it's [a] day=1")


@pytest.fixture(scope="module")
def module_home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("query"))
