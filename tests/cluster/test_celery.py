"""The Compose stack at work. These tests share one cluster, and each has partitions of its own."""

import ipaddress
from collections import Counter
from contextlib import suppress
from datetime import datetime

import httpx
import psutil
import pytest
import sqlalchemy as sa

from tailrace.runner.work import Plan
from tailrace.sdk.registry import BUILT_IN
from tailrace.sdk.storage.locations import list_files
from tests.cluster import servers
from tests.cluster.cluster import WORKERS, Cluster
from tests.cluster.datasets import contents
from tests.e2e import long_backfill
from tests.e2e.stack import wait_until

pytestmark = [pytest.mark.usefixtures("s3"), pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def cluster(compose, postgres, proxy):
    pytest.importorskip("celery", reason="the celery extra is not installed")
    pytest.importorskip("flask_appbuilder", reason="the accounts extra is not installed")
    with servers.redis(compose), Cluster(compose, proxy).up() as cluster:
        yield cluster


def starts_one_of_several(cluster):
    """For a hold: the first heartbeat of each shard in a stage that has more than one."""
    started = set()

    def wants(request):
        match = request.matches("PUT", r"/(work/[^/]+)/progress/(\w+)\.\d+\.json$")
        if not match or match[2] in ("prepare", "plan", "publish") or request.key in started:
            return False
        started.add(request.key)
        plan = Plan.read_intact(cluster.bucket / match[1] / "plans" / f"{match[2]}.json")
        return len(plan.shards) > 1

    return wants


def shards_of(run):
    return [task for task in run.tasks().values() if task["map_index"] >= 0]


def results_written(requests):
    return Counter(match[1] for r in requests if (match := r.matches("PUT", r"/results/(\w+/\d+)\.json$")))


@pytest.mark.parametrize("pipeline", BUILT_IN)
def test_shards_on_two_workers_give_what_one_process_gives(cluster, on_disk, pipeline):
    cluster.land(pipeline, "sharded")

    # A worker has one slot, so while it is held, the next shard can only start on the other.
    with cluster.proxy.holding(starts_one_of_several(cluster)) as hold:
        run = cluster.trigger(pipeline, partition="sharded", shards=3)
        wait_until(lambda: len(hold.seen) > 1 or run.state() == "failed")
    run.wait()

    assert {task["hostname"] for task in shards_of(run)} == WORKERS.keys()
    assert {task["queue"] for task in shards_of(run)} == {"genomics" if pipeline == "genomics" else "default"}
    assert {task["pool"] for task in shards_of(run)} == {"heavy" if pipeline == "traces" else "default_pool"}
    assert run.xcom(f"{pipeline}.publish")["path"] == str(cluster.current(pipeline, "sharded"))
    assert contents(cluster.current(pipeline, "sharded")) == on_disk(pipeline)


def test_a_killed_workers_shard_is_done_by_the_other(cluster, on_disk):
    cluster.land("pods", "killed")

    def ends_the_shard(request):
        return request.matches("PUT", r"/results/write/1\.json$")

    with cluster.proxy.recording() as requests:
        with cluster.proxy.holding(ends_the_shard, passes=False) as hold:
            run = cluster.trigger("pods", partition="killed", shards=3)
            hold.wait()
            victim = run.tasks()["pods.write[1]"]
            others = ("pods.write[0]", "pods.write[2]")
            wait_until(lambda: set(map(run.states().get, others)) == {"success"})
            cluster.kill_worker(WORKERS[victim["hostname"]])
        wait_until(lambda: run.tasks()["pods.write[1]"]["state"] == "success" or run.state() == "failed")
        cluster.start_worker(WORKERS[victim["hostname"]])
        run.wait()
    cluster.wait_for_worker(WORKERS[victim["hostname"]])

    tasks = run.tasks()
    assert tasks["pods.write[1]"]["hostname"] != victim["hostname"]
    assert {name: task["try_number"] for name, task in tasks.items() if task["try_number"] > 1} == {
        "pods.write[1]": 2
    }
    assert [name for name, times in results_written(requests).items() if times > 1] == ["write/1"]
    assert contents(cluster.current("pods", "killed")) == on_disk("pods")
    # No worker serves logs here, and one has lost its disk.
    for task in shards_of(run):
        assert f"{task['task_id'].removeprefix('pods.')} {task['map_index'] + 1}/3: " in run.log(task)


def test_a_run_outlasts_a_restart_of_the_store(cluster, minio, on_disk):
    cluster.land("pods", "restarted", "day-2")

    with cluster.proxy.recording() as requests:
        with cluster.proxy.holding(
            lambda request: request.matches("PUT", r"/results/write/2\.json$")
        ) as hold:
            run = cluster.trigger("pods", partition="restarted", shards=3)
            held = hold.wait()
            wait_until(lambda: set(map(run.states().get, ("pods.write[0]", "pods.write[1]"))) == {"success"})
            minio.kill()
        try:  # It stays away until the shard has found it gone.
            wait_until(lambda: sum(request.call == held.call for request in cluster.proxy.requests) > 2)
        finally:
            minio.start()
        run.wait()

    assert [name for name, times in results_written(requests).items() if times > 1] == ["write/2"]
    assert contents(cluster.current("pods", "restarted")) == on_disk("pods", "day-2")


def test_a_backfill_runs_days_side_by_side(cluster, on_disk):
    days = {"2026-01-01": "day-1", "2026-01-02": "day-2", "2026-01-03": "day-3"}
    for day, sample in days.items():
        cluster.land("pods", day, sample)
    command = ["tailrace", "backfill", "pods", "--from", min(days), "--to", max(days), "--wait"]

    # The first day cannot publish until a second is about to.
    with cluster.proxy.holding(lambda request: request.matches("PUT", r"\.current\.json$")) as hold:
        backfill = cluster.compose.start("backfill", command, cluster.environment("cli"))
        cluster.children["backfill"] = backfill
        servers.wait_for(backfill, lambda: len(hold.seen) > 1)

    assert backfill.process.wait(600) == 0, backfill.log.read_text()
    runs = [run for run in cluster.api.runs("tailrace_pods") if run["dag_run_id"].startswith("catchup__")]
    starts, ends = (
        sorted(datetime.fromisoformat(run[k]) for run in runs) for k in ("start_date", "end_date")
    )
    assert len(runs) == 3 and starts[1] < ends[0]
    for day, sample in days.items():
        assert contents(cluster.current("pods", day)) == on_disk("pods", sample)


@pytest.mark.timeout(3600)
def test_a_backfill_with_gaps_a_chain_and_a_check_has_the_verdicts_of_its_days_one_by_one(cluster):
    texts = long_backfill.make_days(max(12, long_backfill.DAYS - 45))
    for day, text in texts.items():
        (cluster.bucket / "landing" / "steady" / day / "a.txt").write_bytes(text.encode())
    command = ["tailrace", "backfill", "steady", "--wait"]

    backfill = cluster.children["long"] = cluster.compose.start("long", command, cluster.environment("cli"))

    assert backfill.process.wait(3000) == 1, backfill.log.read_text()
    long_backfill.check_outcome(lambda feed: cluster.run("cli", "tailrace", "status", feed, "--json"), texts)


def test_the_ui_follows_a_run_with_no_shared_disk(cluster):
    """From the wait for an upload, through a running shard's progress and log, to the report."""
    cluster.land("pods", "followed")
    upload = cluster.bucket / "landing/pods/followed/more.csv.part"
    upload.write_bytes(b"...")
    run = cluster.trigger("pods", partition="followed")
    tab = {"dag_id": run.dag_id, "run_id": run.run_id}

    with cluster.browser() as browser:
        wait_until(lambda: run.states().get("pods.prepare") == "deferred")
        assert "more.csv.part is still being written" in browser.get("/tailrace/dag-run", params=tab).text
        with cluster.proxy.holding(lambda request: request.matches("PUT", "/results/write/")) as hold:
            upload.unlink()
            hold.wait()
            running = run.tasks()["pods.write[0]"]
            cluster.start_log_server(running["hostname"])
            assert "tailrace_pods.py" in run.log(running)
            assert "write shard 1" in browser.get("/tailrace/dag-run", params=tab).text
        run.wait()
        report = browser.get("/tailrace/datasets/pods/followed/files/report.html")

    assert report.content == (cluster.current("pods", "followed") / "report.html").read_bytes()
    tasks = run.tasks()
    wait_until(lambda: "pods followed: published" in run.log(tasks["pods.publish"]))
    # This task ran twice, before and after its wait, and its log has both parts.
    assert all(text in run.log(tasks["pods.prepare"]) for text in ("is still being written", "1 to do"))
    assert not list((cluster.compose.folder / "api-server").rglob("attempt=*"))


def test_a_user_sees_only_the_datasets_of_the_dags_they_may_read(cluster):
    for pipeline in ("pods", "words"):
        cluster.land(pipeline, f"private-{pipeline}")
    runs = {name: cluster.trigger(name, partition=f"private-{name}") for name in ("pods", "words")}
    resources = ["Website", "DAG:tailrace_words"]
    actions = [{"action": {"name": "can_read"}, "resource": {"name": name}} for name in resources]
    account = {"username": "reader", "password": "only words", "email": "reader@tailrace.invalid"}
    account |= {"first_name": "Words", "last_name": "Reader", "roles": [{"name": "words"}]}

    def pages(name):
        dataset = f"/tailrace/datasets/{name}/private-{name}"
        return [
            f"/tailrace/pipelines/{name}",
            f"/tailrace/pipelines/{name}/summary",
            f"/tailrace/dag-run?{httpx.QueryParams(dag_id=runs[name].dag_id, run_id=runs[name].run_id)}",
            dataset,
            f"{dataset}/files/report.html",
            f"{dataset}/files/manifest.json",
        ]

    with cluster.browser() as admin:
        for path, body in (("roles", {"name": "words", "actions": actions}), ("users", account)):
            response = admin.post(f"/auth/fab/v1/{path}", json=body)
            assert response.is_success, response.text
        for run in runs.values():
            run.wait()
        assert {admin.get(page).status_code for page in pages("pods")} == {200}
        assert "/pipelines/pods" in admin.get("/tailrace/").text

    with cluster.browser("reader", "only words") as reader:
        assert {reader.get(page).status_code for page in pages("words")} == {200}
        assert {reader.get(page).status_code for page in pages("pods")} == {403}
        overview = reader.get("/tailrace/").text
        assert "/pipelines/words" in overview and "pods" not in overview
    assert {httpx.get(cluster.url + page, trust_env=False).status_code for page in pages("words")} == {401}


def test_no_secret_reaches_a_log_a_manifest_or_xcom(cluster):
    """Looks at all that the tests before it have left, and at a run of its own on both kinds of keys."""
    cluster.land("pods", "secrets")
    with cluster.proxy.holding(starts_one_of_several(cluster)) as hold:
        run = cluster.trigger("pods", partition="secrets", shards=2)
        hold.wait(2)
    run.wait()
    keys = cluster.connection_keys
    secrets = cluster.compose.secrets | {name: keys[name] for name in ("SecretAccessKey", "SessionToken")}

    objects = [file for file in list_files(cluster.bucket) if file.name.startswith(("logs/", "state/"))]
    objects += [file for file in list_files(cluster.bucket) if file.name.endswith((".json", ".html"))]
    texts = {file.name: file.path.read_bytes() for file in objects}
    texts |= {str(file): file.read_bytes() for file in cluster.compose.folder.glob("*/console*.log")}
    texts["init"] = cluster.init_output.encode()
    url = cluster.environment("cli")["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as database:
        tables = sa.inspect(database).get_table_names()
        for table in (
            name for name in tables if name.startswith(("xcom", "rendered", "rtif", "asset_event", "log"))
        ):
            texts[table] = repr(database.execute(sa.text(f"SELECT * FROM {table}")).all()).encode()

    assert {request.access_key for request in hold.seen[:2]} == {
        keys["AccessKeyId"],
        secrets["S3_ACCESS_KEY"],
    }
    xcoms = b"".join(text for name, text in texts.items() if name.startswith("xcom"))
    assert b"s3://tailrace/published/pods" in xcoms and any("attempt=1" in name for name in texts)
    assert [
        (name, key) for name, text in texts.items() for key, v in secrets.items() if v.encode() in text
    ] == []


def test_the_services_are_healthy_on_loopback_and_leave_their_workspace_alone(cluster):
    for service in ("scheduler", "dag-processor", "triggerer"):
        assert cluster.compose.is_healthy(service, cluster.environment(service)), service
    assert cluster.compose.is_healthy("worker", cluster.environment("worker", "worker-1"))
    assert list(cluster.api.list("importErrors", "import_errors")) == []

    addresses = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            addresses |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)
    assert sorted(path.name for path in cluster.home.iterdir()) == ["dags", "pipelines", "tailrace.yaml"]
