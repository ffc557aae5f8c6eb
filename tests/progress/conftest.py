import itertools

import pytest

from tailrace.progress import MakeflowLog


@pytest.fixture(scope="session")
def makeflow_logs(reference_data):
    return reference_data / "makeflow"


@pytest.fixture
def write_log(tmp_path):
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / (name or f"{next(numbers)}.makeflowlog")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write_log):
    """The snapshot of a log's text, as of its last line."""
    return lambda content: MakeflowLog(write_log(content, "read.makeflowlog"), at_last_event=True).poll()
