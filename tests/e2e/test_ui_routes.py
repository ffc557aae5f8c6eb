"""The plugin's routes over HTTP: who gets what."""

import json
import re
import shutil
from urllib.parse import quote

import httpx
import pytest

import tailrace
from tests.e2e.stack import SAMPLES
from tests.progress.logs import RUNNING

PARTITION = '<i>"it\'s" #1 & 100% é'
DATASET = f"/tailrace/datasets/pods/{quote(PARTITION, safe='')}"
ROUTES = [
    "/tailrace/",
    "/tailrace/pipelines/pods",
    "/tailrace/pipelines/pods/summary",
    "/tailrace/pipelines/pods/values",
    "/tailrace/pipelines/pods/values.csv",
    "/tailrace/static/style.css",
    DATASET,
    f"{DATASET}/files/report.html",
    f"{DATASET}/files/manifest.json",
]


@pytest.fixture(scope="module")
def dataset(airflow):
    airflow.land("pods", PARTITION)
    return tailrace.run("pods", PARTITION, home=airflow.home)


@pytest.fixture(scope="module")
def viewer(airflow, dataset):
    with httpx.Client(base_url=airflow.url, trust_env=False, timeout=120) as client:
        login = {"username": "viewer", "password": airflow.passwords["viewer"]}
        token = client.post("/auth/token", json=login).json()["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


def test_every_route_needs_a_login(airflow, viewer):
    for route in [*ROUTES, "/tailrace/dag-run?dag_id=tailrace_pods&run_id=x"]:
        assert httpx.get(airflow.url + route, trust_env=False, timeout=120).status_code == 401, route
    assert [viewer.get(route).status_code for route in ROUTES] == [200] * len(ROUTES)
    for route in (
        "/tailrace/docs",
        "/tailrace/openapi.json",
        "/tailrace/pipelines/pots",
        "/tailrace/datasets/pods/x",
    ):
        assert viewer.get(route).status_code == 404, route


def test_a_visitor_is_led_to_the_login_and_back_to_the_page_that_was_asked_for(airflow):
    with httpx.Client(
        base_url=airflow.url, headers={"Accept": "text/html"}, trust_env=False, timeout=120
    ) as browser:
        assert browser.get("/tailrace").headers["Location"] == "/tailrace/"
        for headers in ({}, {"Cookie": "_token=expired"}):
            login = browser.get(f"{DATASET}?a=1", headers=headers, follow_redirects=True).url
            assert (login.path, login.params["next"]) == ("/auth/login", f"{DATASET}?a=1")


def test_a_partitions_name_stays_text_and_its_link_leads_to_it(viewer):
    for route in (DATASET, "/tailrace/pipelines/pods"):
        page = viewer.get(route).text
        assert "&lt;i&gt;&#34;it&#39;s&#34; #1 &amp; 100% é" in page and '<i>"' not in page
        assert f'href="{DATASET}' in page


def test_files_are_downloads_and_a_report_cannot_act_as_the_viewer(viewer, dataset):
    name = next(entry["path"] for entry in dataset.manifest["outputs"] if entry["path"].endswith(".yaml"))

    whole = viewer.get(f"{DATASET}/files/{name}")
    part = viewer.get(f"{DATASET}/files/{name}", headers={"Range": "bytes=10-19"})

    assert whole.content == (dataset.path / name).read_bytes() and part.content == whole.content[10:20]
    assert whole.headers["Content-Disposition"].startswith("attachment")
    policy = viewer.get(f"{DATASET}/files/report.html").headers["Content-Security-Policy"]
    assert policy.startswith("sandbox") and "allow-same-origin" not in policy


def test_nothing_outside_a_dataset_is_served(airflow, viewer, dataset):
    settings, published = airflow.home / "tailrace.yaml", airflow.home / "published" / "pods"
    copy, outside = published / "ui copy", airflow.allowed / "ui dataset"
    shutil.copytree(dataset.path, copy)
    shutil.copytree(dataset.path, outside)
    (copy / "unlisted.txt").write_text("private")
    (copy / "report.html").unlink()
    (copy / "report.html").symlink_to(settings)
    (published / "ui link").symlink_to(outside)
    paths = [
        "ui copy/files/unlisted.txt",
        "ui copy/files/report.html",
        "ui copy/files/..%2F..%2F..%2Ftailrace.yaml",
        f"ui copy/files/{quote(str(settings))}",
        "ui link/files/report.html",
        "%2E%2E/files/manifest.json",
        "a%00b/files/report.html",
    ]
    try:
        assert viewer.get("/tailrace/datasets/pods/ui copy/files/manifest.json").status_code == 200
        assert {
            path: viewer.get(f"/tailrace/datasets/pods/{path}").status_code for path in paths
        } == dict.fromkeys(paths, 404)
    finally:
        shutil.rmtree(copy)
        (published / "ui link").unlink()


@pytest.mark.slow
def test_the_dataset_page_shows_drift_and_why_a_day_is_stale(airflow, viewer):
    for day, sample in {"2019-05-01": "day-1", "2019-05-02": "day-2"}.items():
        folder = airflow.land("words", day, SAMPLES / "words" / sample)
        tailrace.run("words", day, home=airflow.home)
    ledger = json.loads((airflow.home / "published" / "words" / ".ledgers" / f"{day}.json").read_text())
    (check,) = (version["review"]["comparison"] for version in ledger["versions"].values())
    (folder / "late.txt").write_text("one more document")

    page = viewer.get(f"/tailrace/datasets/words/{day}").text

    assert "Drift" in page and 'words/2019-05-01">' in page
    assert f"<td>{check['verdict']['tables'][0]['rows'][0][0]}</td>" in page
    assert "<b>Stale:</b> late.txt is new" in page
    year = viewer.get("/tailrace/pipelines/words?year=2019").text
    assert 'class="published" data-day="2019-05-01"' in year and f'class="stale" data-day="{day}"' in year
    assert f'aria-label="Drift from {day} to {day}.' in year
    assert 'class="pill passed"' not in page  # It has no limit to pass.


@pytest.mark.slow
def test_a_runs_report_button_keeps_its_version_and_a_cleared_attempt_stays_listed(airflow, viewer):
    name, nodes = "ui twice", airflow.land("pods", "ui twice") / "nodes.csv"
    good = nodes.read_bytes()
    nodes.write_text("nonsense\n")
    # Airflow's form sends an empty item when a list field ends with Enter.
    run = airflow.trigger("tailrace_pods", {"partition": name, "qos": ["LS", ""]}).wait("failed")
    nodes.write_bytes(good)
    airflow.api.call("POST", f"{run.path}/clear", {"dry_run": False})
    run.wait()
    first = (airflow.published("pods", name) / "report.html").read_bytes()
    assert airflow.manifest("pods", name)["options_set_by_hand"] == {"qos": ["LS"]}

    tailrace.run("pods", name, reset_options=True, home=airflow.home)

    links = airflow.api.call("GET", f"{run.path}/taskInstances/pods.publish/links")["extra_links"]
    assert viewer.get(links["Report"]).content == first
    assert first != viewer.get(f"/tailrace/datasets/pods/{name}/files/report.html").content
    tab = viewer.get("/tailrace/dag-run", params={"dag_id": run.dag_id, "run_id": run.run_id}).text
    for page in (tab, viewer.get(f"/tailrace/datasets/pods/{name}").text):
        assert re.search(r"Cleared since\. .*nodes\.csv", page)


@pytest.mark.slow
def test_a_sensor_that_ended_at_its_percent_says_that_it_stopped_watching(airflow, viewer):
    (airflow.home / "ui.makeflowlog").write_text(RUNNING)

    run = airflow.trigger("tailrace_progress", {"log": "ui.makeflowlog", "percent": 10}).wait()

    tab = viewer.get("/tailrace/dag-run", params={"dag_id": run.dag_id, "run_id": run.run_id}).text
    assert "Stopped watching at 37 %" in tab and " left" not in tab


def test_a_damaged_day_says_what_is_gone_and_what_to_do(airflow, viewer):
    airflow.land("pods", "2018-01-01")
    (tailrace.run("pods", "2018-01-01", home=airflow.home).path / "report.html").unlink()

    assert 'class="damaged" data-day="2018-01-01"' in viewer.get("/tailrace/pipelines/pods?year=2018").text
    page = viewer.get("/tailrace/datasets/pods/2018-01-01").text
    assert "<b>Damaged:</b> report.html: missing" in page and "Run it again" in page
