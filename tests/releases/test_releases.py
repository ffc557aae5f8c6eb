"""What each release stored must open, whole, in every later one."""

import json
import tarfile
from datetime import date
from pathlib import Path

import pytest

import tailrace
from scripts.release_workspace import DAY, ERASED, HELD, INTERRUPTED_DAY, QUEUED, REJECTED, ROLLED_BACK
from tailrace import pods, traces, words
from tailrace.config.workspace import Workspace
from tailrace.genomics.identity.alleles import Alleles
from tailrace.genomics.identity.rows import read_rows
from tailrace.genomics.measures.read_quality import ReadQuality
from tailrace.plan.upkeep import LastLook, late_partitions
from tailrace.sdk.registry import BUILT_IN, built_in
from tailrace.store.backfill_records import recent_backfills
from tailrace.store.catalog import Catalog
from tailrace.store.outbox import unsent
from tailrace.store.partition import StoredPartition, read_comparison
from tailrace.store.pending_runs import read_pending

HERE = Path(__file__).parent
ARCHIVES = sorted(HERE.glob("*.tar.xz"))
since_2_0 = pytest.mark.parametrize(
    "home",
    [path for path in ARCHIVES if not path.name.startswith("1.")],
    ids=lambda path: path.name,
    indirect=True,
)


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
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
    states = {key: state for key, state in states.items() if key[0] in BUILT_IN}

    assert states.pop(("words", INTERRUPTED_DAY)) == "missing"  # Unpacking gave its files new times.
    assert len(states) == 4
    for (pipeline, partition), state in states.items():
        manifest = Catalog(Workspace(home)).datasets(pipeline)[partition]
        is_current = manifest.logic_version == built_in(pipeline).logic_version
        assert state == ("published" if is_current else "stale")
    versions = list(home.glob("published/*/.versions/*/2*"))
    assert sum(version.parts[-4] in BUILT_IN for version in versions) == 5
    assert all(map(tailrace.verify, versions))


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


def test_no_stale_day_is_run_before_a_backfill_asks_for_it(home, monkeypatch):
    age = date.today() - date.fromisoformat(DAY)
    monkeypatch.setenv("TAILRACE_UPKEEP_DAYS", str(age.days + 2))  # So that it counts as a recent day.
    workspace = Workspace(home)

    for feed in BUILT_IN:
        day = tailrace.status(feed, home=home)[0]
        planned = tailrace.backfill(feed, DAY, DAY, dry_run=True, home=home)
        if day["state"] == "stale":
            assert "release" in day["detail"] and [one["state"] for one in planned] == ["stale"]
            assert DAY not in late_partitions(workspace, workspace.feed(feed), None)[0]
        else:
            assert day["state"] == "published"


@since_2_0
def test_decisions_and_pending_work_stand(home):
    workspace = Workspace(home)

    def history(day):
        return [(one["rows_out"], one["state"]) for one in tailrace.history("fetched", day, home=home)]

    assert not tailrace.run("fetched", ROLLED_BACK, home=home).recomputed
    assert history(ROLLED_BACK) == [(2, "earlier"), (1, "current")] and history(HELD) == [(3, "held")]
    assert StoredPartition(workspace.published, "fetched", REJECTED).ledger().rejection.by == "release"
    assert StoredPartition(workspace.published, "fetched", ERASED).ledger().removal.by == "release"
    [run], [backfill] = read_pending(workspace, "fetched"), recent_backfills(workspace)
    assert (run.partition, run.backfill) == (QUEUED, backfill.id)
    assert list(LastLook.of(workspace, "pods").tokens) == [DAY]
    assert "rolled back" in [event.change.action for event in unsent(workspace)]


@since_2_0
def test_the_parts_read_their_later_formats(home):
    aligned, listed, profile = (tailrace.path(feed, DAY, home=home) for feed in ("aligned", "pods", "words"))
    quality = ReadQuality()
    quality.add_file(aligned / "few.fastp.json")

    assert quality.figures()["q30_percent"] > 0
    assert "200 records" in tailrace.verify(aligned / "few.agd")
    assert Alleles.open(aligned / "few.alleles").groups
    assert read_rows(tailrace.path("genomics", DAY, home=home))
    assert pods.compare_replays([listed / "inference" / "simulation"]).details["figures"]
    for table in ("pods.simulation", "words.documents", "traces.spans", "traces.operations"):
        assert len(tailrace.query(f"FROM {table}", partial=True, home=home)) > 0
    assert words.clean(profile, home / "direct" / "corpus").rows_out > 0
    assert json.loads((home / "direct" / "snapshot.json").read_text())["version"] >= 3
