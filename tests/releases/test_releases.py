"""What each release stored must open, whole, in every later one."""

import tarfile
from pathlib import Path

import pytest

import tailrace
from scripts.release_workspace import DAY, INTERRUPTED_DAY
from tailrace import traces, words
from tailrace.config.workspace import Workspace
from tailrace.sdk.registry import built_in
from tailrace.store.catalog import Catalog
from tailrace.store.partition import StoredPartition, read_comparison

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("*.tar.xz")), ids=lambda path: path.name)
def home(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


@pytest.mark.skipif(".dev" in tailrace.__version__, reason="this version is not a release")
def test_this_release_has_a_workspace():
    assert (HERE / f"{tailrace.__version__}.tar.xz").exists()


@pytest.mark.parametrize("with_catalog", [True, False])
def test_every_dataset_is_found_and_whole(home, with_catalog):
    if not with_catalog:
        (home / "catalog.db").unlink()

    states = {(s["pipeline"], s["partition"]): s["state"] for s in tailrace.status(home=home)}

    assert states.pop(("words", INTERRUPTED_DAY)) == "missing"  # Unpacking gave its files new times.
    assert len(states) == 4
    for (pipeline, partition), state in states.items():
        manifest = Catalog(Workspace(home)).datasets(pipeline)[partition]
        is_current = manifest.logic_version == built_in(pipeline).logic_version
        assert state == ("published" if is_current else "stale")
    versions = list(home.glob("published/*/.versions/*/2*"))
    assert len(versions) == 5 and all(map(tailrace.verify, versions))


def test_the_parts_read_what_they_stored(home):
    figures = {s["pipeline"]: s["figures"] for s in tailrace.status(home=home) if s["partition"] == DAY}
    stores = tailrace.path("traces", DAY, home=home).glob("processed/*")

    assert sum(len(list(traces.TraceStore(store))) for store in stores) == figures["traces"]["graphs"]
    assert words.top(tailrace.path("words", DAY, home=home))[0].count > 100
    manifest = Catalog(Workspace(home)).datasets("words")[DAY]
    stored = StoredPartition(home / "published", "words", DAY)
    assert read_comparison(home / "state", stored, manifest.version).verdict.message
    assert all(map(tailrace.verify, bams := list(home.glob(f"published/genomics/{DAY}/*.bam")))) and bams


def test_work_goes_on_from_the_stored_state(home):
    def operations():
        return (tailrace.path("traces", DAY, home=home) / "id_manager" / "operation_id.yml").read_text()

    before = operations()

    assert tailrace.run("words", INTERRUPTED_DAY, home=home).recomputed
    assert tailrace.run("traces", DAY, force=True, options={"accept": ["all"]}, home=home).recomputed
    assert operations() == before
    assert list((home / "work").iterdir()) == []


def test_history_rollback_and_sql_work_on_what_was_stored(home):
    current, earlier = tailrace.history("pods", DAY, home=home)
    assert (current["state"], earlier["state"]) == ("current", "earlier")
    assert [change["name"] for change in tailrace.diff("pods", DAY, home=home)["options"]] == ["target"]

    tailrace.rollback("pods", DAY, home=home)

    assert str(tailrace.path("pods", DAY, home=home)) == earlier["path"]
    assert len(tailrace.query("FROM pods.pods", home=home)) > 0
