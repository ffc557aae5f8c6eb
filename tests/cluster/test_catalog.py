"""The catalog on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from tailrace.airflow.local.server import free_port
from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.store import database
from tailrace.store.catalog import Catalog
from tests.cluster.lake import DAY


def test_a_catalog_of_another_version_is_rebuilt_and_other_tables_stay(lake, catalog_url):
    lake.land("pods")
    lake.run("pods")
    engine = sa.create_engine(catalog_url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "UPDATE tailrace_version SET version_num = '0002'; ALTER TABLE datasets DROP COLUMN ledger;"
            " CREATE TABLE ledgers (feed text); CREATE TABLE theirs (name text)"
        )

    assert lake.states() == {("pods", DAY): "published"}
    assert set(sa.inspect(engine).get_table_names()) == {*database.metadata.tables, "theirs"}


def test_an_empty_catalog_is_rebuilt_by_many_at_once(lake, catalog_url):
    for partition in (DAY, "2026-03-31", "by hand"):
        lake.land("pods", partition)
        lake.run("pods", partition)
    expected = Catalog(lake.workspace).datasets("pods")
    with sa.create_engine(catalog_url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    start = threading.Barrier(4)

    def read(_):
        start.wait()
        return Catalog(Workspace(lake.home)).datasets("pods")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == [expected] * 4

    catalog = Catalog(lake.workspace)
    assert list(catalog.partitions("pods", lambda name: name <= "2026-03-30")) == [DAY]
    assert expected.keys() == {DAY, "2026-03-31", "by hand"}
    assert [run.partition for run in catalog.runs("pods", limit=2)] == ["by hand", "2026-03-31"]


def test_a_lost_pointer_is_written_again_and_a_removed_dataset_leaves_the_catalog(lake):
    lake.land("pods")
    lake.run("pods")
    pointer = lake.workspace.published / "pods" / f"{DAY}.current.json"

    pointer.unlink()
    assert lake.states() == {("pods", DAY): "published"} and pointer.exists()

    remove_tree(pointer.parent)
    assert lake.states() == {("pods", DAY): "missing"}


def test_a_catalog_that_fails_does_not_show_its_password(lake, tailrace, catalog_url):
    url = sa.make_url(catalog_url).set(password="not-the-password")

    for broken, cause in ((url, "authentication failed"), (url.set(port=free_port()), "refused")):
        setting = {"TAILRACE_CATALOG": broken.render_as_string(hide_password=False)}
        message = tailrace("status", "--home", lake.home, env=setting, status=1).stderr

        assert cause in message
        assert "not-the-password" not in message
