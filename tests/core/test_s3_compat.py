"""Each private name of s3fs and universal-pathlib in `s3_compat.py` still does what Tailrace needs."""

import pickle

import pytest
from upath import UPath

pytest.importorskip("s3fs", reason="the s3 extra is not installed")

from botocore.exceptions import ParamValidationError

from tailrace.sdk.storage.locations import locate
from tailrace.sdk.storage.s3_compat import WatchedFileSystem


class Seen(Exception):
    pass


class Watcher(WatchedFileSystem):
    def reword(self, error, request):
        return Seen(type(error), request["Bucket"])


@pytest.mark.parametrize(
    "request_",
    [
        lambda fs: fs.cat_file("no good/key", start=0, end=1),
        lambda fs: fs.pipe_file("no good/key", b""),
        lambda fs: fs.info("no good/key"),
        lambda fs: fs.rm_file("no good/key"),
        lambda fs: fs.call_s3("head_object", Bucket="no good", Key="key"),
    ],
    ids=["read", "write", "info", "remove", "call_s3"],
)
def test_the_error_of_every_request_can_be_reworded(request_):
    # botocore refuses the bucket's name before it sends anything.
    filesystem = Watcher(anon=True, endpoint_url="http://127.0.0.1:1")

    with pytest.raises(Seen) as seen:
        request_(filesystem)

    assert seen.value.args == (ParamValidationError, "no good")


def test_derived_paths_keep_our_class_and_file_system():
    path = locate("s3://bucket/folder/file.txt")
    derived = [
        path / "a",
        path.parent,
        path.with_name("b"),
        path.parents[1],
        pickle.loads(pickle.dumps(path)),
    ]

    assert {type(other) for other in derived} == {type(path)}
    assert all(isinstance(other.fs, WatchedFileSystem) for other in derived)


def test_other_users_of_the_library_keep_its_own_class():
    locate("s3://bucket/key")

    assert not isinstance(UPath("s3://bucket/key").fs, WatchedFileSystem)


def test_two_colons_in_a_name_do_not_chain_urls():
    assert locate("s3://bucket/a::b").path == "bucket/a::b"
    assert (locate("s3://bucket") / "a::b" / "c").parent.path == "bucket/a::b"
