"""The pages' buttons on Celery, PostgreSQL and S3, for an account that may run one DAG and nothing else."""

import json

import pytest
from playwright.sync_api import expect

from tailrace.sdk.storage.locations import list_files, locate
from tests.cluster import servers
from tests.cluster.cluster import Cluster
from tests.cluster.compose import Compose
from tests.cluster.datasets import contents
from tests.cluster.proxy import Proxy
from tests.e2e import browsing
from tests.e2e.browsing import day_states, press, press_and_confirm, start_backfill
from tests.e2e.stack import wait_until

pytestmark = [pytest.mark.usefixtures("s3"), pytest.mark.timeout(1500)]

DAYS = ["2025-02-03", "2025-02-04"]
CALENDAR = "/tailrace/pipelines/pods?year=2025"
RIGHTS = [("can_read", "Website"), ("can_read", "DAG Runs"), ("can_create", "DAG Runs")]
RIGHTS += [("can_read", "DAG:tailrace_pods"), ("can_edit", "DAG:tailrace_pods")]


# A stack of its own, since Airflow's database keeps what an earlier cluster put there.
@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    for module in ("s3fs", "psycopg2", "celery", "flask_appbuilder"):
        pytest.importorskip(module, reason="the cluster's extras are not installed")
    return Compose(tmp_path_factory.mktemp("compose"))


@pytest.fixture(scope="module")
def proxy(compose):
    with servers.minio(compose), Proxy(compose.ports["s3"], compose.s3_keys).running() as proxy:
        # s3fs keeps its clients, each with the address and keys that the environment had at its first use.
        forget_clients = locate("s3://any").fs.clear_instance_cache
        forget_clients()
        yield proxy
        forget_clients()


@pytest.fixture(scope="module")
def cluster(compose, proxy):
    with servers.postgres(compose), servers.redis(compose), Cluster(compose, proxy).up() as cluster:
        yield cluster


@pytest.fixture
def page(cluster):
    actions = [{"action": {"name": action}, "resource": {"name": name}} for action, name in RIGHTS]
    account = {"username": "operator", "password": "runs pods", "email": "operator@tailrace.invalid"}
    account |= {"first_name": "Pods", "last_name": "Operator", "roles": [{"name": "pods"}]}
    with cluster.browser() as admin:
        for path, body in (("roles", {"name": "pods", "actions": actions}), ("users", account)):
            admin.post(f"/auth/fab/v1/{path}", json=body).raise_for_status()
    with browsing.chromium() as browser:
        context = browsing.log_in(browser, cluster.url, "operator", "runs pods", CALENDAR)
        with browsing.watched_page(context, cluster.url) as page:
            yield page


def test_days_are_backfilled_run_again_and_rolled_back_from_the_page(cluster, page, on_disk):
    for day in DAYS:
        cluster.land("pods", day)
    page.goto(CALENDAR)
    press(page, "Backfill…")

    start_backfill(page, runs=2)

    expect(day_states(page, "pods")).to_have_text(["done", "done"], timeout=600_000)
    assert [contents(cluster.current("pods", day)) for day in DAYS] == [on_disk("pods")] * 2
    (record,) = list_files(cluster.bucket / "state" / "backfills")
    assert json.loads(record.path.read_bytes())["by"] == "operator"

    first = cluster.current("pods", DAYS[0])
    page.get_by_role("link", name=DAYS[0]).click()
    press_and_confirm(page, "Run again")
    expect(page.locator("#history .pill")).to_have_text(["current", "earlier"], timeout=600_000)
    press_and_confirm(page, "Roll back")

    expect(page.locator("#history .pill")).to_have_text(["rolled back", "current"])
    assert cluster.current("pods", DAYS[0]) == first
    # This account may not create Asset events. The dispatcher sends them.
    events = {"path": "assets/events", "key": "asset_events"}
    wait_until(
        lambda: "rolled back" in [event["extra"]["action"] for event in cluster.api.list(**events)], 20
    )
    entries = cluster.api.list("eventLogs", "event_logs", owner="operator")
    assert {"tailrace_backfill", "trigger_dag_run", "tailrace_rollback"} <= {e["event"] for e in entries}
