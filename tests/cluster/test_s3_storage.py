"""Reading, writing and listing on an object store, and what its faults look like."""

import io
import os
import tarfile

import pytest

from tailrace.sdk.storage.atomic import atomic_write, copy_file, remove_tree, write_bytes
from tailrace.sdk.storage.locations import (
    file_info,
    find_files,
    list_files,
    list_folders,
    open_read,
    read_range,
)
from tests.cluster.datasets import contents
from tests.cluster.lake import DAY, on_each_store

pytestmark = on_each_store
MIB = 1 << 20


def test_listings_go_past_one_page(lake, s3, store):
    names = [f"{number:04}/part" for number in range(1010)]
    if store == "minio":  # It unpacks an archive, which is far quicker than a request for each name.
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name in names:
                tar.addfile(tarfile.TarInfo(f"many/{name}"))
        unpack = {"Metadata": {"Snowball-Auto-Extract": "true"}}
        lake.root.fs.pipe_file(f"{lake.bucket}/many.tar", archive.getvalue(), **unpack)
    else:
        lake.root.fs.pipe({f"{lake.bucket}/many/{name}": b"" for name in names}, batch_size=8)

    with s3.recording() as requests:
        assert [file.name for file in list_files(lake.root / "many")] == names
    assert len(requests) == 2
    assert list_folders(lake.root / "many") == [name[:4] for name in names]
    assert len(find_files([f"{lake.root}many/*/part"])) == len(names)


def test_a_large_object_goes_up_in_parts_and_comes_down_in_ranges(lake, s3):
    block, target = os.urandom(MIB), lake.root / "large"

    with s3.recording() as writes, atomic_write(target) as file:
        for _ in range(40):
            file.write(block)
        assert not target.exists()
    with s3.recording() as reads:
        assert read_range(target, 35 * MIB + 5, 35 * MIB + 105) == block[5:105]
        with open_read(target, read_ahead=False) as file:
            file.seek(-200, os.SEEK_END)
            assert file.read() == block[-200:]
    with s3.recording() as copies:
        copy_file(target, lake.root / "copy")

    assert sum("partNumber" in request.query for request in writes) == 2
    assert sum(request.sent for request in reads) == 300
    assert [request.is_copy for request in copies if request.method != "HEAD"] == [True]


@pytest.mark.parametrize("size", [1, 33 * MIB])
def test_a_write_that_fails_leaves_the_old_object(lake, size):
    write_bytes(lake.root / "file", b"old")

    with pytest.raises(ZeroDivisionError), atomic_write(lake.root / "file") as file:
        file.write(bytes(size))
        raise ZeroDivisionError
    del file  # Its finaliser must not commit it either.

    assert (lake.root / "file").read_bytes() == b"old"
    assert lake.uploads() == set()


def test_removing_a_folder_spares_its_namesakes(lake):
    for name in ("run[1]/a", "run[1]/b/c", "run1/a", "run[1]x/a"):
        write_bytes(lake.root / name, b"x")

    remove_tree(lake.root / "run[1]")

    assert sorted(lake.keys()) == ["run1/a", "run[1]x/a"]


def test_a_file_that_is_replaced_while_it_is_read_is_an_error(lake):
    write_bytes(lake.root / "file", b"old old")

    with open_read(lake.root / "file", read_ahead=False) as file:
        assert file.read(3) == b"old"
        write_bytes(lake.root / "file", b"new new")
        with pytest.raises(OSError, match=f"replaced while it was being read: 's3://{lake.bucket}/file'"):
            file.read()


def test_a_file_has_one_stamp_until_it_is_replaced(lake):
    stamps = []
    for content in (b"old", b"new"):
        write_bytes(lake.root / "folder/file", content)
        stamps += [file_info(lake.root / "folder/file").stamp, list_files(lake.root / "folder")[0].stamp]

    assert stamps[0] == stamps[1] != stamps[2] == stamps[3]


def test_lost_answers_are_asked_for_again(lake, s3, on_disk, monkeypatch):
    """The store does the work and the answer is lost: the repeat of a conditional write is then refused."""
    lake.land("traces")
    unlucky = {
        ("GET", r"train\.csv$"),
        ("PUT", r"/results/"),
        ("PUT", r"ids\.json$"),
        ("PUT", r"\.current\.json$"),
    }

    def fault(request):
        for kind in [kind for kind in list(unlucky) if request.matches(*kind)]:
            unlucky.discard(kind)
            return 503
        return None

    monkeypatch.setattr(s3, "fault", fault)

    assert contents(lake.run("traces").path) == on_disk("traces")
    assert not unlucky


@pytest.mark.parametrize(
    ("variable", "command"),
    [
        ("AWS_ACCESS_KEY_ID", "run pods --partition {day} --home {home}"),
        ("AWS_SECRET_ACCESS_KEY", "pods convert {file} -o {home}"),
    ],
)
def test_a_wrong_key_is_named_but_not_shown(lake, tailrace, variable, command):
    values = {"day": DAY, "home": lake.home, "file": lake.land("pods") / "nodes.csv"}
    words = [word.format(**values) for word in command.split()]

    message = tailrace(*words, env={variable: "not-the-key"}, status=1).stderr

    assert f"s3://{lake.bucket}/" in message
    assert variable in message
    assert "not-the-key" not in message
    assert len(message.splitlines()) == 1


def test_no_key_at_all_says_where_to_put_one(lake, tailrace, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    message = tailrace("status", "--home", lake.home, status=1).stderr

    assert "AWS_ACCESS_KEY_ID" in message
    assert len(message.splitlines()) == 1


@pytest.mark.parametrize(
    ("setting", "command"),
    [("LANDING", "status"), ("PUBLISHED", "run"), ("WORK", "run")],
)
def test_a_missing_bucket_is_not_taken_for_an_empty_one(lake, tailrace, setting, command):
    lake.land("pods")
    arguments = ["pods", "--home", lake.home] + ["--partition", DAY] * (command == "run")

    result = tailrace(command, *arguments, env={f"TAILRACE_{setting}": "s3://misspelt/data"}, status=2)

    assert "s3://misspelt: " in result.stderr
    assert "no such bucket" in result.stderr


def test_a_password_in_a_url_is_refused_and_not_repeated(s3, tailrace, tmp_path):
    message = tailrace("pods", "convert", "s3://me:hunter2@bucket/a.csv", "-o", tmp_path, status=2).stderr

    assert "must not hold a password" in message
    assert "hunter2" not in message
