"""A feed's ids are rebuilt from its published days, and never renumbered."""

import json
import shutil
from dataclasses import replace

import pytest

from tailrace.sdk import InputError
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.storage.locations import find_files
from tailrace.traces import TraceOptions
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.pipeline import PIPELINE
from tests.traces.helpers import call, write_csv, write_maps


@pytest.fixture
def publish(tmp_path):
    """Run a day whose traces call one service. No version is made current, as if each were held."""

    def run(day, service, **options):
        number = len(list(tmp_path.glob("published/.versions/*/*")))
        folder = tmp_path / f"published/.versions/{day}/2026010{number}T000000000000Z-run"
        inputs = find_files([write_csv(tmp_path / "spans.csv", call(1, f"{service}/get"))])
        with direct_job(TraceOptions(**options), inputs, folder) as job:
            summary = run_stages(
                PIPELINE, replace(job, state=tmp_path / "state", published=tmp_path / "published")
            )
        (folder / "manifest.json").write_text(json.dumps({"warnings": summary.warnings}))
        return IdMaps.read(folder / "id_manager").services, " ".join(summary.warnings)

    return run


@pytest.mark.parametrize("fate", ["was missing", "was damaged", "lacked some ids"])
def test_lost_ids_come_back_from_every_version(fate, publish, tmp_path):
    registry = tmp_path / "state/ids.json"
    publish("monday", "catalog")
    backup = registry.read_bytes()
    publish("tuesday", "search")
    before, _ = publish("tuesday", "cart")
    registry.unlink()
    if fate != "was missing":
        registry.write_bytes(backup if fate == "lacked some ids" else backup[:40])

    ids, warnings = publish("wednesday", "aaa")

    assert ids == before | {"aaa": 5}
    assert f"ids.json {fate}, and was rebuilt" in warnings
    assert "ids.json" not in publish("thursday", "aaa")[1]


def test_a_day_with_maps_of_its_own_is_left_out(publish, tmp_path):
    before, _ = publish("monday", "catalog")
    write_maps(tmp_path, {"web": 1, "db": 2}, {"web/home": 1, "db/get": 2})
    publish("tuesday", "db", id_manager=str(tmp_path / "id_manager"))
    shutil.rmtree(tmp_path / "state")

    assert publish("wednesday", "aaa")[0] == before | {"aaa": 3}


def test_another_workspaces_ids_stop_the_run_and_removing_them_mends_it(publish, tmp_path):
    before, _ = publish("monday", "catalog")
    registry = tmp_path / "state/ids.json"
    registry.write_text(registry.read_text().replace("catalog", "billing"))

    with pytest.raises(InputError, match=r"disagree with .* monday\. Remove this file"):
        publish("tuesday", "aaa")
    registry.unlink()

    assert publish("tuesday", "aaa")[0] == before | {"aaa": 3}


def test_ids_that_nothing_can_restore_stop_the_run(publish, tmp_path):
    publish("monday", "catalog")
    (tmp_path / "state/ids.json").unlink()
    next(tmp_path.glob("published/.versions/monday/*/id_manager/service_id.yml")).unlink()

    with pytest.raises(InputError, match=r"the ids are lost.*Restore either from a backup"):
        publish("tuesday", "aaa")
