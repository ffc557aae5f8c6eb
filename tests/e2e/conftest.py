import pytest

from tests.e2e.stack import Stack


def pytest_collection_modifyitems(items):
    for item in items:
        if "e2e" in item.path.parts:
            item.add_marker(pytest.mark.e2e)
            # One worker takes all that share an Airflow. The installs have their own, and take minutes.
            item.add_marker(
                pytest.mark.xdist_group("install" if item.path.stem == "test_install" else "airflow")
            )


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    """A real Airflow that all these tests share. Give each test partitions of its own."""
    stack = Stack(tmp_path_factory.mktemp("airflow") / "the lab's ÉTL")
    stack.prepare_shared()
    with stack.up():
        yield stack
