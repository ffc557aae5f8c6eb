import itertools
from dataclasses import dataclass
from pathlib import Path

import pytest

from tailrace import pods
from tailrace.core.contract.summary import Summary
from tests.pods.lists import documents


@dataclass
class Converted:
    folder: Path
    summary: Summary

    @property
    def pods(self):
        return documents(self.folder / "pods/pods.yaml", "Pod")

    @property
    def nodes(self):
        """The nodes beside the pods."""
        return documents(self.folder / "pods/nodes.yaml")

    @property
    def warnings(self):
        return "\n".join(self.summary.warnings)


@pytest.fixture
def convert(tmp_path):
    """Convert a pod list, and perhaps a node list and a column map, each given as its content."""
    runs = itertools.count()

    def run(pod_list, node_list=None, column_map=None, **options):
        folder = tmp_path / str(next(runs))
        (folder / "in").mkdir(parents=True)
        for name, content in {"pods.csv": pod_list, "nodes.csv": node_list, "map.yaml": column_map}.items():
            if content is not None:
                (folder / "in" / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if column_map is not None:
            options["column_map"] = str(folder / "in/map.yaml")
        summary = pods.convert(folder / "in", folder / "out", pods.PodsOptions.parse(options))
        return Converted(folder / "out", summary)

    return run
