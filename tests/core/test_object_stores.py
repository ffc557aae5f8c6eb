"""What needs no server. `tests/cluster/` runs the same code against MinIO and Ceph."""

import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tailrace.sdk.errors import UsageError
from tailrace.sdk.storage.atomic import NoConditionalWrites, update_file
from tailrace.sdk.storage.locations import list_files, locate
from tailrace.sdk.storage.object_stores import copy_object, stamp_and_time
from tailrace.sdk.storage.probe import probe_store

WHEN = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("entry", "stamp"),
    [
        ({"ETag": '"9b2c"', "LastModified": WHEN}, "9b2c"),
        ({"etag": '"0x8DE7"', "last_modified": WHEN, "creation_time": WHEN}, "0x8DE7"),
        ({"etag": "CJ+q", "generation": "17", "mtime": WHEN}, "1772323200.0"),
    ],
    ids=["s3fs", "adlfs", "gcsfs"],
)
def test_the_stamp_comes_from_each_drivers_own_keys(entry, stamp):
    assert stamp_and_time(entry) == (stamp, WHEN.timestamp())


def test_a_driver_without_conditional_writes_is_refused_or_written_plainly(tmp_path):
    file = locate(f"memory://{tmp_path.name}/letters")

    with pytest.raises(NoConditionalWrites, match=r"letters: .* lacks conditional writes"):
        update_file(file, lambda _: b"lost")
    for letter in (b"a", b"b"):
        update_file(file, lambda old, letter=letter: (old or b"") + letter, required=False)

    assert file.read_bytes() == b"ab"
    assert probe_store(file.parent) == ["conditional writes"]
    assert [info.name for info in list_files(file.parent)] == ["letters"]


def test_probing_a_disk_leaves_nothing_behind(tmp_path):
    assert probe_store(tmp_path / "home" / "work") == probe_store(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


def test_probing_raises_where_nothing_can_be_written(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(NotADirectoryError):
        probe_store(tmp_path / "file" / "work")


def test_a_missing_s3_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)

    with pytest.raises(UsageError, match=r"^s3://bucket/key needs .*pip install .*\[s3\]"):
        locate("s3://bucket/key")


@pytest.fixture
def azure(monkeypatch):
    """A stand-in for Azure's Copy Blob, whose states the test sets. Azure's emulator copies at once."""
    pytest.importorskip("adlfs", reason="adlfs is not installed")

    class Blobs(BaseHTTPRequestHandler):
        def answer(self):
            is_poll = self.command == "HEAD" and server.states
            server.requests.append(self.command)
            self.send_response(200 if self.command == "HEAD" else 202)
            self.send_header("x-ms-copy-status", server.states.pop(0) if is_poll else "pending")
            self.send_header("x-ms-blob-type", "BlockBlob")
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_PUT = do_HEAD = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Blobs) as server:
        server.requests = []
        account = f"AccountName=lab;AccountKey=a2V5;BlobEndpoint=http://127.0.0.1:{server.server_port}/lab"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", account)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
    sys.modules["adlfs"].AzureBlobFileSystem.clear_instance_cache()


def test_a_copy_on_azure_is_waited_for(azure):
    azure.states = ["pending", "pending", "success"]

    copy_object(locate("abfs://lake/a"), locate("abfs://lake/b"))

    assert azure.requests == ["PUT", "HEAD", "HEAD", "HEAD"]


def test_a_copy_that_fails_on_azure_is_an_error_and_leaves_no_object(azure):
    azure.states = ["pending", "failed"]

    with pytest.raises(OSError, match=r"copy ended as failed.*abfs://lake/b"):
        copy_object(locate("abfs://lake/a"), locate("abfs://lake/b"))

    assert azure.requests[-1] == "DELETE"
