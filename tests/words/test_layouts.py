import gzip
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tailrace as api
from tailrace import InputError, words
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.sdk.storage.locations import file_info
from tailrace.words.readers import tar_files
from tailrace.words.readers.sources import open_source
from tests.words.corpus import profile, read, rows, saved, summary, texts
from tests.words.forms import FORMS, tar

RECORDS = [{"text": text} for text in ("one", "two [2]", "one")]
TEXTS = [record["text"] for record in RECORDS]
MEMBERS = {"./a.txt": "one\ntwo [2]\n", "README.md": "About", "../b/c.jsonl": FORMS["jsonl"](RECORDS[2:])}
WIKI = '<doc id="12" url="u" title="Mill">\nMill\n\nIt turns.\n\n</doc>\n'
WIKI += '<doc id="13" url="u" title="W">\nWeir\n</doc>\n'


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.jsonl.gz", "a.txt.gz", "pages_00-1_data.xz"])
def test_a_tar_archive_is_read_whatever_it_is_called(tmp_path, name):
    compress = lzma.compress if name.endswith("xz") else bytes if name.endswith("tar") else gzip.compress
    source = saved(tmp_path, f"in/{name}", compress(tar(MEMBERS)))

    assert read(source) == list(enumerate(TEXTS, 1))
    assert words.profile(source.parent, tmp_path / "out").warnings == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tar(MEMBERS)[:1024], "cut short, as a tar archive"),
        (tar(MEMBERS)[:515], "cut short, as a tar archive"),
        (tar(MEMBERS).replace(b"README", b"RAEDMX"), "damaged or cut short"),
        (tar({"a.txt": "a", "b.txt": b"b\n\xff"}), "record 3: b.txt, line 2: not valid UTF-8"),
        (tar({"a.csv": "x,y\n1,2\n"}), "a.csv: no column"),
        (tar({"a.png": "x"}), "holds no corpus file"),
        (tar({"a.tar": tar({"a.tar": tar({"a.tar": tar(MEMBERS)})})}), "too deep"),
    ],
    ids=range(7),
)
def test_a_bad_archive_is_refused(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"a\.tar.*{message}"):
        profile(saved(tmp_path, "a.tar", data), tmp_path / "out")


def test_small_members_share_blocks_and_keep_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tar_files, "_GATHERED_BLOCKS", 4)
    members = {f"{n}.jsonl": f'{{"text": null}}\n{{"text": "w{n}"}}\n' for n in range(10)}
    source = saved(tmp_path, "a.tar", tar(members))

    (stream,) = open_source(file_info(source), words.WordsOptions()).streams(0, 1)

    assert [block.parse().nulls for block in stream] == [4, 4, 2]
    assert read(source) == [(2 * n + 2, f"w{n}") for n in range(10)]


def test_an_archive_with_much_that_is_not_read_is_doubted(tmp_path):
    source = saved(tmp_path, "a.tar", tar({"a.txt": "one", "b.md": "two"}))

    with pytest.raises(DoubtfulResult, match=r"such as b\.md.*unread-members"):
        profile(source, tmp_path / "out")
    assert texts(source, input_format="text") == ["one", "two"]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize("column", [None, "text", "data.text"])
def test_the_records_inside_an_object_are_the_documents(tmp_path, indent, copies, column):
    wrapped = {"version": "[1]", "fields": [{"name": "x"}], "data": RECORDS * copies, "tags": ["a"]}

    assert (
        texts(saved(tmp_path, "a.json", json.dumps(wrapped, indent=indent)), doc_column=column)
        == TEXTS * copies
    )


@pytest.mark.parametrize("copies", [1, 3000])
@pytest.mark.parametrize(
    ("key", "lines", "column"), [("data", 2, "data.text"), ("messages", 1, "messages.text")]
)
def test_a_list_inside_a_record_is_still_one_document(tmp_path, copies, key, lines, column):
    source = saved(tmp_path, "a.json", FORMS["jsonl"]([{key: RECORDS * copies}] * lines))

    assert texts(source, doc_column=column) == ["\n".join(TEXTS * copies)] * lines


def test_a_second_list_of_documents_is_not_dropped(tmp_path):
    source = saved(tmp_path, "a.json", json.dumps({"train": RECORDS, "test": RECORDS[:1]}))

    with pytest.raises(InputError, match="the list 'test' holds documents too"):
        texts(source)
    assert (texts(source, doc_column="train.text"), texts(source, doc_column="test.text")) == (TEXTS, ["one"])
    with pytest.raises(InputError, match="cut short"):
        texts(saved(tmp_path, "b.json", json.dumps({"data": RECORDS})[:-1]))


def test_wikiextractors_articles_are_documents(tmp_path):
    source = saved(tmp_path, "AA/wiki_00", WIKI)

    assert read(source) == [(1, "Mill\n\nIt turns."), (7, "Weir")]
    assert words.profile(tmp_path / "AA", tmp_path / "out").warnings == []
    with pytest.raises(InputError, match="line 7: cut short"):
        read(saved(tmp_path, "wiki_01", WIKI[:-7]))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_blank_lines_can_part_documents(tmp_path, ending):
    source = saved(tmp_path, "a.txt", "\none\ntwo\n \n\nthree".replace("\n", ending))

    assert read(source, text_document="paragraph") == [(2, "one\ntwo"), (6, "three")]


@pytest.mark.parametrize(
    "files",
    [
        {"documents/0.json": RECORDS, "attributes/quality/0.json": [{"id": 1, "attributes": {"score": 1}}]},
        {"documents/0.json": RECORDS[:2], "attributes/0.json": RECORDS[2:]},
        {"set-train.arrow": RECORDS, "cache-0123456789abcdef_00000_of_00002.arrow": RECORDS[:2]},
    ],
    ids=["dolma", "not-dolma", "load_dataset"],
)
def test_files_that_are_derived_from_the_corpus_are_passed_over(tmp_path, files):
    for name, records in files.items():
        saved(tmp_path, f"in/{name}", FORMS[name.rpartition(".")[2]](records))
    saved(tmp_path, "in/dataset_info.json", "{}")

    direct = words.profile(tmp_path / "in", tmp_path / "out")
    day = api.run("words", "2026-03-01", input=tmp_path / "in", home=tmp_path / "home")

    assert (direct.rows_in, direct.warnings, day.manifest["rows_in"]) == (3, [], 3)
    assert len(words.find(day.path, "one").documents) == 2


def test_a_file_beside_its_compressed_copy_is_counted_once(tmp_path):
    saved(
        tmp_path,
        "in/a.jsonl.gz",
        gzip.compress(saved(tmp_path, "in/a.jsonl", FORMS["jsonl"](RECORDS)).read_bytes()),
    )

    assert summary(profile(tmp_path / "in", tmp_path / "out"))["documents"] == 3


@pytest.mark.parametrize("form", ["parquet", "arrow"])
@pytest.mark.parametrize("is_list", [True, False])
def test_chats_of_arrows_json_type_are_read(tmp_path, form, is_list):
    chats = [[{"role": "user", "content": "Hi"}, {"content": "Yes", "tool_calls": [1]}], [{"content": "é"}]]
    if is_list:
        items = pa.array([json.dumps(message, indent=1) for chat in chats for message in chat], pa.json_())
        column = pa.ListArray.from_arrays([0, 2, 3], items)
    else:
        column = pa.array(list(map(json.dumps, chats)), pa.json_())
    table, source = (
        pa.table({"messages": column, "topic": ["a", "b"], "blob": [b"\xff", b""]}),
        tmp_path / f"a.{form}",
    )
    if form == "parquet":
        pq.write_table(table, source)
    else:
        with pa.ipc.new_stream(source, table.schema) as writer:
            writer.write_table(table)

    assert read(source, doc_column="messages.content") == [(1, "Hi\nYes"), (2, "é")]
    out = profile(source, tmp_path / "out", doc_column="messages.content", group_column="topic")
    assert [row[0] for row in rows(out, "groups")] == ["a", "b"]
    assert words.clean(out, tmp_path / "cleaned").rows_out == 2
