import os
import secrets
from functools import cache

import pytest
import sqlalchemy as sa

import tailrace
from tests.cluster import servers
from tests.cluster.ceph import ceph_gateway
from tests.cluster.compose import Compose, bare_environment
from tests.cluster.datasets import contents
from tests.cluster.lake import DAY, Lake, kill
from tests.cluster.proxy import Proxy
from tests.e2e.stack import SAMPLES


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the groups, and -m the marker.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "cluster":
            item.add_marker(pytest.mark.cluster)
            # Two processes, each with its own servers: one mostly waits for Airflow, and one computes.
            item.add_marker(pytest.mark.xdist_group("celery" if item.path.stem == "test_celery" else "s3"))


@pytest.fixture(scope="session")
def compose(tmp_path_factory):
    pytest.importorskip("s3fs", reason="the s3 extra is not installed")
    return Compose(tmp_path_factory.mktemp("compose"))


@pytest.fixture(scope="session")
def minio(compose):
    with servers.minio(compose) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(compose):
    pytest.importorskip("psycopg2", reason="the postgres extra is not installed")
    with servers.postgres(compose) as server:
        yield server


@pytest.fixture(scope="session")
def ceph(compose):
    """The port of a Ceph gateway that takes the stack's keys."""
    with ceph_gateway(compose) as port:
        yield port


@pytest.fixture(scope="session")
def proxy(compose, minio):
    with Proxy(compose.ports["s3"], compose.s3_keys).running() as proxy:
        yield proxy


@pytest.fixture
def store():
    """Which server is behind the proxy. A test that is marked `on_each_store` is given each in turn."""
    return "minio"


@pytest.fixture
def s3(request, store, compose, proxy, monkeypatch):
    """The proxy. This process and its children reach it by the stack's AWS settings."""
    if store == "ceph":
        monkeypatch.setattr(proxy, "store_port", request.getfixturevalue("ceph"))
    bare, stack = bare_environment(), compose.environment("cli")
    for name in os.environ.keys() - bare.keys() - {"PYTEST_CURRENT_TEST", "TAILRACE_TRACES__ACCEPT"}:
        monkeypatch.delenv(name)
    for name in [name for name in stack if name.startswith("AWS_")]:
        monkeypatch.setenv(name, stack[name])
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    return proxy


@pytest.fixture
def catalog_url(compose, postgres):
    """An empty database."""
    url, name = sa.make_url(compose.environment("cli")["TAILRACE_CATALOG"]), f"lake_{secrets.token_hex(4)}"
    engine = sa.create_engine(
        url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as server:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
    return url.set(database=name).render_as_string(hide_password=False)


@pytest.fixture
def lake(s3, catalog_url, tmp_path):
    lake = Lake(tmp_path / "home", f"lake-{secrets.token_hex(4)}", catalog_url)
    yield lake
    for child in [child for child in lake.children if child.returncode is None]:
        kill(child)


@pytest.fixture(scope="session")
def on_disk(tmp_path_factory):
    """What one process makes of a sample, on local disk."""

    @cache
    def make(pipeline, sample="day-1", **options):
        home, source = tmp_path_factory.mktemp("disk"), SAMPLES / pipeline / sample
        return contents(tailrace.run(pipeline, DAY, input=source, options=options, home=home).path)

    return make
