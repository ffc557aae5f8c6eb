"""A file beside its compressed copy."""

import bz2
import gzip

import pytest

from tailrace.sdk import per_file
from tailrace.sdk.copies import without_compressed_copies
from tailrace.sdk.direct import find_inputs, run_direct
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.storage.locations import FileInfo, list_files

TEXT = b"".join(b"line %d\n" % number for number in range(200_000))


def names_read(tmp_path, files, pattern="*"):
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    pipeline = per_file(pattern, name="read")(lambda file, output: (output / f"{file.name}.seen").touch())
    inputs, unread = find_inputs(pipeline, tmp_path / "in")
    assert not run_direct(pipeline, pipeline.options(), inputs, tmp_path / "out", unread=unread).warnings
    return [file.name.removesuffix(".seen") for file in list_files(tmp_path / "out")]


@pytest.mark.parametrize(("pattern", "read"), [("*", "a.txt"), ("*.txt", "a.txt"), ("*.gz", "a.txt.gz")])
def test_equal_content_is_read_once(tmp_path, pattern, read):
    assert names_read(tmp_path, {"a.txt": TEXT, "a.txt.gz": gzip.compress(TEXT, 1)}, pattern) == [read]


def test_of_two_compressed_copies_one_is_read(tmp_path):
    files = {"a.txt.gz": gzip.compress(b"a"), "a.txt.bz2": bz2.compress(b"a"), "b.txt": b"b"}

    assert names_read(tmp_path, files) == ["a.txt.bz2", "b.txt"]


@pytest.mark.parametrize("cut", ["a.txt", "a.txt.gz"])
def test_a_copy_that_is_cut_short_is_a_doubt(tmp_path, cut):
    files = {"a.txt": TEXT, "a.txt.gz": gzip.compress(TEXT, 1)}

    with pytest.raises(DoubtfulResult, match=r"a.txt.gz is named as a compressed copy.*repeated-files"):
        names_read(tmp_path, files | {cut: files[cut][:-9]})


def test_files_of_other_names_or_folders_are_kept_in_order_and_not_opened(tmp_path):
    paths = [tmp_path / name for name in ("z.txt.gz", "one/a.txt", "two/a.txt.gz")]
    files = [FileInfo(path, path.name, 1, "", 0) for path in paths]

    assert without_compressed_copies(files) == files
