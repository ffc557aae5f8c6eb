import pytest

from tests.e2e.stack import Stack


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts:
            item.add_marker(pytest.mark.e2e)
            # One worker takes them all, so that one Airflow is started.
            item.add_marker(pytest.mark.xdist_group("airflow"))


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    """A real Airflow that all these tests share. Give each test partitions of its own."""
    stack = Stack(tmp_path_factory.mktemp("airflow") / "the lab's ÉTL")
    stack.prepare_shared()
    with stack.up():
        yield stack
