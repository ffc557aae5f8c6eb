"""Input past a limit is refused before it has taken much more memory than the limit."""

import tarfile
import tracemalloc

import pyarrow as pa
import pytest
from pyarrow import feather

from tailrace import InputError
from tailrace.words.readers import csv_files, paragraphs
from tailrace.words.text import csv_rows
from tests.words.corpus import saved, texts


@pytest.mark.parametrize(
    ("name", "start", "options"),
    [("a.txt", "", {"text_document": "paragraph"}), ("wiki_00", '<doc id="1">\n', {})],
)
def test_the_lines_of_a_document_take_no_more_memory_than_their_text(
    tmp_path, monkeypatch, name, start, options
):
    monkeypatch.setattr(paragraphs, "MAX_DOCUMENT_BYTES", 1 << 20)
    source = saved(tmp_path, name, start + "ab\n" * 400_000)

    assert peak_of_refusal(source, "line 1: longer than", **options) < 16 << 20


def test_a_quote_that_is_never_closed_is_refused_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "MAX_DOCUMENT_BYTES", 4 << 20)
    monkeypatch.setattr(csv_rows, "_LONG_DATA", 0)
    assert texts(saved(tmp_path, "a.csv", 'id,text\r\n1,"a,b"\r2,\n3,c')) == ["a,b", "", "c"]
    source = saved(tmp_path, "a.csv", 'id,text\n1,"' + ("a" * 99 + "\n") * 80_000)

    assert peak_of_refusal(source, "line 2: a quoted cell starts in this row") < 64 << 20


def peak_of_refusal(source, message, **options):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            texts(source, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME])
def test_an_extended_tar_header_is_refused_by_its_size(tmp_path, kind):
    header = tarfile.TarInfo("a.txt")
    header.type, header.size = kind, 1 << 30

    with pytest.raises(InputError, match=r"a\.tar: .*a header is longer than 1.* MiB"):
        texts(saved(tmp_path, "a.tar", header.tobuf(tarfile.USTAR_FORMAT) + bytes(10240)))


def test_arrow_files_that_are_not_read_say_why(tmp_path):
    with pytest.raises(InputError, match="Feather 1, which is not read"):
        texts(saved(tmp_path, "a.feather", b"FEA1" + bytes(100)))

    feather.write_feather(pa.table({"text": [b"bytes"]}), tmp_path / "a.feather")
    with pytest.raises(InputError, match=r"'content' that holds plain text\. It has: 'text'"):
        texts(tmp_path / "a.feather")
