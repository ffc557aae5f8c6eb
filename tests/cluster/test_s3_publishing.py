"""All-or-nothing publishing on a store with no rename, and cleaning up after runs that died."""

import pytest

import tailrace as api
from tailrace.runner import housekeeping
from tailrace.sdk.storage.locations import list_folders
from tailrace.store.catalog import Catalog
from tests.cluster.datasets import contents
from tests.cluster.lake import DAY, kill, on_each_store

MANIFEST = r"/\.versions/.*/manifest\.json$"
#: The note for the outbox is the last write before the commit.
NOTE = "/announcements/"


def versions(lake):
    return list_folders(lake.workspace.published / "pods" / ".versions" / DAY)


def start_upload(lake, key):
    lake.root.fs.call_s3("create_multipart_upload", Bucket=lake.bucket, Key=key)


@on_each_store
@pytest.mark.parametrize(
    ("method", "key", "visible"),
    [
        ("PUT", r"/\.versions/.*/training\.yaml$", "day-1"),
        ("PUT", MANIFEST, "day-1"),
        ("PUT", NOTE, "day-1"),
        ("PUT", f"/{DAY}/ledger.json$", "day-1"),
        ("DELETE", r"/work/.*/training\.yaml$", "day-2"),
    ],
    ids=[
        "among the files",
        "before the manifest",
        "before the commit",
        "before the copy",
        "while tidying up",
    ],
)
def test_a_killed_run_leaves_one_whole_dataset(lake, s3, on_disk, method, key, visible):
    lake.land("pods")
    lake.run("pods")
    lake.land("pods", sample="day-2")

    with s3.holding(lambda request: request.matches(method, key), passes=False) as hold:
        child = lake.start("pods", "--set", "shards=2")
        hold.wait()
        kill(child)

    assert contents(lake.current("pods")) == on_disk("pods", visible)
    assert api.verify(lake.current("pods"))

    with s3.recording() as requests:
        lake.run("pods", shards=2)

    assert contents(lake.current("pods")) == on_disk("pods", "day-2")
    assert not [request for request in requests if request.matches("PUT", "/results/")]
    assert lake.keys("work") == set()
    lake.run("pods", shards=2)  # The run that repairs a ledger's copy removes no version.
    assert len(versions(lake)) == 2


@on_each_store
def test_a_day_is_published_again_and_the_next_day_keeps_its_trace_ids(lake, on_disk):
    lake.land("traces")
    lake.land("traces", "2026-03-02", "day-2")

    first, _, again = lake.run("traces"), lake.run("traces", "2026-03-02"), lake.run("traces", force=True)

    assert contents(first.path) == on_disk("traces")
    assert lake.current("traces") == again.path != first.path
    assert set(lake.states().values()) == {"published"}


@on_each_store
def test_two_runs_at_once_do_not_mix(lake, s3, on_disk):
    lake.land("pods")
    targets = ["kwok", "kubernetes"]

    with s3.holding(lambda request: request.matches("PUT", NOTE), count=2) as hold:
        children = [lake.start("pods", "--set", f"target={target}") for target in targets]
        hold.wait()
    messages = [child.communicate()[1] for child in children]

    # The one that decided first gives way if it commits second, and says so.
    winners = [target for target, child in zip(targets, children, strict=True) if child.returncode == 0]
    assert len(winners) + sum("got a newer version" in message for message in messages) == 2, messages
    assert contents(lake.current("pods")) in [on_disk("pods", target=target) for target in winners]
    assert api.verify(lake.current("pods"))
    lake.run("pods")
    assert lake.keys("work") == set()


def test_a_run_outlasts_a_restart_of_the_store(lake, s3, minio, on_disk):
    lake.land("pods")

    with s3.holding(lambda request: request.matches("PUT", "/results/write/")) as hold:
        child = lake.start("pods", "--set", "shards=2")
        hold.wait()
        minio.kill()
    minio.start()
    message = child.communicate()[1]

    assert child.returncode == 0, message
    assert contents(lake.current("pods")) == on_disk("pods")


@on_each_store
def test_clean_takes_what_is_dead_and_nothing_else(lake, s3, tailrace):
    for partition in (DAY, "live"):
        lake.land("pods", partition)
    lake.run("pods")
    current = lake.run("pods", force=True).path
    lake.configure("keep_replaced_days: 0\n")

    with s3.holding(lambda request: request.matches("PUT", NOTE), count=2, passes=False) as hold:
        live, dead = (lake.start("pods", "--force", partition=partition) for partition in ("live", DAY))
        hold.wait()
        kill(dead)
        work = {run.partition: f"work/{run.work}/" for run in Catalog(lake.workspace).runs("pods", limit=2)}
        dead_folders = (work[DAY], *(f"published/pods/.versions/{DAY}/{v}/" for v in versions(lake)[::2]))
        kept_uploads = {work["live"] + "files/part", "landing/pods/next/big.csv", "work/not-ours/file"}
        for key in [*kept_uploads, work[DAY] + "files/part"]:
            start_upload(lake, key)
        before = lake.keys(), lake.uploads()

        listed = tailrace("clean", "--keep", "1", "--dry-run", "--home", lake.home).stdout
        assert (lake.keys(), lake.uploads()) == before
        removed = tailrace("clean", "--keep", "1", "--home", lake.home).stdout

        gone = before[0] - lake.keys()
    live.communicate()

    assert len(dead_folders) == 3  # Its work, the version before the current one, and its own.
    assert gone == {key for key in before[0] if key.startswith(dead_folders)}
    assert all(any(key.startswith(folder) for key in gone) for folder in dead_folders)
    assert lake.uploads() == kept_uploads
    assert removed == listed
    assert live.returncode == 0
    assert api.verify(current) and api.verify(lake.current("pods", "live"))


@on_each_store
def test_an_upload_outside_work_is_abandoned_only_once_it_is_old(lake, monkeypatch):
    for key in ("cache/words/counts", "published/pods/file", "published/other/file", "landing/pods/file"):
        start_upload(lake, key)
    assert list(housekeeping.find_leftovers(lake.workspace)) == []

    monkeypatch.setattr(housekeeping, "ABANDONED_SILENCE", -60)
    for leftover in housekeeping.find_leftovers(lake.workspace):
        leftover.remove()

    assert lake.uploads() == {"published/other/file", "landing/pods/file"}
