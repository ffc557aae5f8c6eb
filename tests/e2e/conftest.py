import pytest

from tests.e2e.stack import Stack

#: One worker takes all that share an Airflow, and the other takes these, which start their own.
_ON_THEIR_OWN = ("test_install", "test_upgrade", "test_dispatcher")


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts:
            item.add_marker(pytest.mark.e2e)
            item.add_marker(pytest.mark.xdist_group("own" if item.path.stem in _ON_THEIR_OWN else "airflow"))


@pytest.fixture(scope="package")
def airflow(tmp_path_factory):
    """A real Airflow that all these tests share. Give each test partitions of its own."""
    stack = Stack(tmp_path_factory.mktemp("airflow") / "the lab's ÉTL")
    stack.prepare_shared()
    with stack.up():
        yield stack
