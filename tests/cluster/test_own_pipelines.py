"""Under Compose's settings, a worker finds the workspace's own pipelines and feeds."""

import json
import shutil
import subprocess
from pathlib import Path

import tailrace as api
from tailrace.sdk.storage.atomic import write_bytes
from tests.cluster.compose import read_config
from tests.conftest import ROOT


def test_every_service_of_ours_mounts_the_same_workspace_as_its_home(compose):
    services = json.loads(read_config(compose.folder / "env").stdout)["services"].values()
    ours = [service for service in services if service["image"] == "tailrace:local"]

    assert len(ours) == 8
    for service in ours:
        mounts = {volume["target"]: volume["source"] for volume in service["volumes"]}
        assert Path(mounts[service["environment"]["TAILRACE_HOME"]]) == ROOT / "deploy" / "workspace"


def test_a_worker_runs_a_feed_of_the_workspaces_own_pipeline(compose, lake, s3, catalog_url, tmp_path):
    home = shutil.copytree(ROOT / "deploy" / "workspace", tmp_path / "workspace")
    api.new("shout", home=home)
    with (home / "tailrace.yaml").open("a") as settings:
        settings.write(f"feeds:\n  loud:\n    pipeline: shout\n    input: {lake.root}notes/{{date}}/*.txt\n")
    write_bytes(lake.root / "notes/2026-03-01/note.txt", b"quiet")
    stack = {
        name: text.replace("s3://tailrace/", str(lake.root))
        for name, text in compose.environment("worker").items()
    }
    own = {"TAILRACE_HOME": str(home), "TAILRACE_CATALOG": catalog_url, "AWS_ENDPOINT_URL": s3.url}
    files = set(home.rglob("*"))

    command = ["tailrace", "run", "loud", "--partition", "2026-03-01"]
    result = subprocess.run(command, env=stack | own, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    [key] = [key for key in lake.keys("published/loud") if key.endswith("/note.txt")]
    assert (lake.root / "published/loud" / key).read_text() == "QUIET"
    assert set(home.rglob("*")) == files, "the workspace is mounted read-only"
