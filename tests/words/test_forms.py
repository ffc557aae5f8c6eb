import gzip
import json
import random
from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tailrace as api
from tailrace import InputError, words
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.words.readers import content, json_records
from tests.words.corpus import counted, kit_profile, read, rows, saved, summary, tables, texts, write_parquet
from tests.words.forms import COMPRESSIONS, FORMS, warc_record

TEXTS = ["Café au lait", "", 'Say "grüß dich",\nthen\tgo; [now] {x} \\', "Café au lait", "# €5 😀"]
RECORDS = [{"id": n, "text": text, "language": "fr" if n % 2 else "de"} for n, text in enumerate(TEXTS)]
NESTING_FORMS = ["parquet", "arrow", "jsonl", "indented.json"]
OPTIONS = {"tokenizer": "kit", "doc_column": "text", "group_column": "language"}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    out = kit_profile(saved(folder, "in.parquet", FORMS["parquet"](RECORDS)), folder / "out", **OPTIONS)
    assert rows(out) == counted(TEXTS)
    return tables(out)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_profile(tmp_path, clean, form):
    saved(tmp_path, f"in/a.{form}", FORMS[form](RECORDS))

    assert tables(kit_profile(tmp_path / "in", tmp_path / "out", shards=2, **OPTIONS)) == clean


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_with_any_compression_and_under_any_name(tmp_path, form):
    for ending, compress in COMPRESSIONS.items():
        for name in (f"a.{form}{ending}", f"RC_2020-01{ending}"):
            assert texts(saved(tmp_path, name, compress(FORMS[form](RECORDS)))) == TEXTS, name


def message(role, content):
    return {"role": role, "content": content}


CHATS = [
    {
        "title": "One",
        "messages": [message("user", "Hi there"), message("bot", None), message("bot", "Hello")],
    },
    {"title": None, "messages": []},
    {"title": "Three", "messages": None},
    {"title": None, "messages": [None, message("user", "")]},
]


@pytest.mark.parametrize("form", NESTING_FORMS)
@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("messages.content", ["Hi there\nHello", ""]),
        ("title, Messages.Content", ["One\nHi there\nHello", "Three", ""]),
        (["messages.role", "title"], ["user\nbot\nbot\nOne", "Three", "user"]),
    ],
)
def test_a_chat_is_one_document_and_so_are_several_fields(tmp_path, form, copies, column, expected):
    source = saved(tmp_path, f"a.{form}", FORMS[form](CHATS * copies))

    assert texts(source, doc_column=column) == expected * copies


def test_a_message_may_be_text_or_a_list_of_parts(tmp_path):
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": "x"}}]
    source = saved(
        tmp_path, "a.jsonl", FORMS["jsonl"]([{"messages": [message("u", parts), message("b", "A cat")]}])
    )

    assert texts(source, doc_column="messages.content.text") == ["What is this?\nA cat"]
    with pytest.raises(InputError, match=r"line 1: .*Name one of its fields: .*'messages.content.text'"):
        kit_profile(source, tmp_path / "out", doc_column="messages.content")


leaves = st.one_of(st.none(), st.text(max_size=4), st.sampled_from(["\ud83d", "\udc00", 7]))
items = st.one_of(st.none(), st.fixed_dictionaries({"c": st.one_of(leaves, st.lists(leaves, max_size=2))}))
chats = st.fixed_dictionaries(
    {}, optional={"m": st.one_of(st.none(), st.lists(items, max_size=3)), "t": leaves, "g": leaves}
)


@settings(max_examples=150)
@given(st.lists(chats, min_size=1, max_size=4))
def test_arrow_and_python_read_json_alike(records):
    options = words.WordsOptions(doc_column="m.c,t", group_column="g")
    reader = json_records.JsonRecords("a", [b'{"m": [{"c": ""}], "t": "", "g": ""}'], options, "line")
    data = FORMS["jsonl"](records)

    def listed(found):
        strings = [[s.item(row) for row in range(len(s))] for s in (found.texts, found.groups)]
        return strings, found.rows.tolist(), found.nulls, found.bad_records

    by_arrow = reader._with_arrow(data)
    assert by_arrow is None or listed(by_arrow) == listed(reader.parse(data))


@pytest.mark.parametrize("form", ["json", "indented.json", "objects.json", "csv", "tsv"])
def test_records_are_whole_wherever_a_block_ends(tmp_path, monkeypatch, form):
    rng = random.Random(0)
    wanted = ["".join(rng.choices('ab "\\\n,\t[]{}é', k=rng.randrange(30))) for _ in range(60)]
    source = saved(tmp_path, f"a.{form}", FORMS[form]([{"text": text, "id": 1} for text in wanted]))
    monkeypatch.setattr(content, "HEAD_BYTES", 64)
    for size in (1, 7, 100):
        monkeypatch.setattr(content, "BLOCK_BYTES", size)

        assert texts(source, input_format=form.rpartition(".")[2]) == wanted


@pytest.mark.parametrize("form", ["parquet", "jsonl", "csv"])
def test_the_one_plain_candidate_is_taken_and_two_are_ambiguous(tmp_path, form):
    saved(tmp_path, f"in/a.{form}", FORMS[form](RECORDS))

    assert words.profile(tmp_path / "in", tmp_path / "out").warnings == []
    for other in ("content", "contents"):
        both = saved(tmp_path, f"both.{form}", FORMS[form]([{"text": "a", other: "b"}]))
        with pytest.raises(InputError, match=r"ambiguous which .* is the text.*doc_column"):
            texts(both)
        assert texts(both, doc_column=other) == ["b"]
    with pytest.raises(InputError, match=r"'contents'\. It has: 'id', 'text', 'language'"):
        kit_profile(tmp_path / "in", tmp_path / "out", doc_column="contents")


def test_a_second_usual_name_is_noticed_even_if_it_appears_late(tmp_path):
    source = saved(tmp_path, "a.jsonl", '{"text": "no"}\n' * 500 + '{"contents": "yes"}\n')

    with pytest.raises(InputError, match="it has 'contents' and 'text'"):
        read(source)


@pytest.mark.parametrize(
    ("name", "data", "options", "expected"),
    [
        ("a.tsv", 'id\ttext\n1\t"Hi," he said\n2\tok\n', {}, [(2, '"Hi," he said'), (3, "ok")]),
        ("a.tsv", 'id\ttext\n1\t"Open\n2\tshut\n', {}, [(2, '"Open'), (3, "shut")]),
        ("a.tsv", 'id\ttext\n1\t"Open\n2\tshut"\n', {"input_format": "tsv"}, [(2, "Open\n2\tshut")]),
        ("a.tsv", 'id\ttext\n1\t"Quoted"\n', {"input_format": "raw-tsv"}, [(2, '"Quoted"')]),
        ("a.tsv", "text\none, two\n\nthree\n", {}, [(2, "one, two"), (4, "three")]),
        ("a.tsv", "7\tno header\n8\ttext\n", {"doc_column": "2"}, [(1, "no header"), (2, "text")]),
        ("a.csv", 'My corpus\n\nid,text\n1,"a\nb"\n,\nid,text\n2,text\n', {}, [(4, "a\nb"), (8, "text")]),
        ("a.csv", ",text\r0,pandas\r", {}, [(2, "pandas")]),
        ("a.csv", "text\ncafé\n".encode("utf-16"), {"encoding": "cp1252"}, [(2, "café")]),
        ("a.csv", "text\nDvořák\n".encode("cp1250"), {"encoding": "cp1250"}, [(2, "Dvořák")]),
        ("a.tsv", "id,text\n1,commas\n", {}, [(2, "commas")]),
        ("part-0.csv", "", {}, []),
        ("a.json", " [ ]\n", {}, []),
        ("a.txt", '{"text": "a"}\n', {"input_format": "json"}, [(1, "a")]),
        ("wiki_00", "[1] plain, text\n", {}, [(1, "[1] plain, text")]),
    ],
    ids=range(15),
)
def test_odd_files_give_their_documents_and_rows(tmp_path, name, data, options, expected):
    assert read(saved(tmp_path, name, data), **options) == expected


WET = FORMS["warc.wet"](RECORDS)
LATE_QUOTE = "id\ttext\n" + "1\tplain\n" * 9000 + '2\t"Hi," he said\n'


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", '[{"text": "a"}, {"text": "b"}', "record 3: the file is cut short"),
        ("a.json", '[{"text": "a"},\n{"text": "b},\n{"text": "c"}]', "record 2: a string is not closed"),
        ("a.json", '[{"text": "a"}]\n[{"text": "b"}]', "more follows the end of the array"),
        ("a.json", '[{"text": "a"}, "b"]', "record 2: expected a JSON object"),
        ("a.csv", 'id,text\n1,ok\n2,"open\n3,lost\n', "line 3: a quoted cell .* is never closed"),
        ("a.csv", "id,text\n1,one, two\n", "line 2: the row has 3 cells, not 2"),
        ("a.csv", "1,a\n2,text\n3,b\n", "no column 'contents' or 'text' or 'content'. It has: '1', 'a'"),
        ("a.csv", "text,text\na,b\n", "2 columns are called 'text'"),
        ("a.csv", "text\nok\ncafé\n".encode("cp1252"), "line 3: not valid UTF-8"),
        ("a.tsv", 'id\ttext\n1\t"Open\n2\tshut"\n', "line 2: .*each look like a row.*raw-tsv"),
        ("a.tsv", LATE_QUOTE, "line 9,002: .*raw-tsv"),
        ("a.wet", WET[:-9], "record 6: cut short"),
        ("a.wet", WET[:-60], "record 6: damaged or cut short"),
        ("a.wet", WET.replace(b"au lait", b"au lait sucre"), "record 2: .*Content-Length"),
        ("a.warc", warc_record("response", "<html>"), "record 1: .*Use the crawl's WET files"),
        ("a.arrow", FORMS["arrow"](RECORDS)[:-30], "damaged or cut short"),
        ("a.arrow", FORMS["arrow"]([{"text": "8 bytes."}])[:-8], "no end marker"),
        ("a.arrow", FORMS["arrow"](RECORDS) * 2, "Were two files joined"),
        ("a.parquet.xz", COMPRESSIONS[".xz"](FORMS["parquet"]([{"id": 1}])), "no column 'contents'"),
        ("a.tar.gz", gzip.compress(b"a.txt" + bytes(600)), "neither its name nor its content"),
        ("a.html", "<p>Hello</p>", "neither its name nor its content"),
        ("a.txt", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 14 else "",
)
def test_a_bad_file_is_refused_with_its_place_and_cause(tmp_path, name, data, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        kit_profile(saved(tmp_path, name, data), tmp_path / "out")


@pytest.mark.parametrize("form", FORMS)
def test_damaged_files_raise_only_our_own_error(tmp_path, form):
    whole, rng, refused = FORMS[form](RECORDS * 2), random.Random(0), 0
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 1, 3])):
            data[rng.randrange(len(data))] = rng.choice([rng.randrange(256), *b'\0\n"{\\'])
        refused += 1
        with suppress(InputError):
            read(saved(tmp_path, f"a.{form}", bytes(data)), **OPTIONS)
            refused -= 1
    assert refused


def save_dataset(folder, records):
    """The files that Hugging Face's `save_to_disk` writes, and a cache that `map` leaves among them."""
    saved(folder, "data-00000-of-00001.arrow", FORMS["arrow"](records))
    saved(folder, "cache-0123456789abcdef.arrow", FORMS["arrow"](records))
    saved(folder, "dataset_info.json", "{}")
    saved(
        folder,
        "state.json",
        json.dumps(
            {"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_split": folder.name}, indent=2
        ),
    )


def test_a_saved_dataset_gives_the_files_that_it_lists(tmp_path, clean):
    save_dataset(tmp_path / "in/train", RECORDS[:3])
    save_dataset(tmp_path / "in/test", RECORDS[3:])
    saved(tmp_path, "in/dataset_dict.json", '{"splits": ["train", "test"]}')

    direct = words.profile(tmp_path / "in", tmp_path / "out", words.WordsOptions(**OPTIONS))
    published = api.run("words", "2026-03-01", input=tmp_path / "in", options=OPTIONS, home=tmp_path / "home")

    assert tables(tmp_path / "out") == tables(published.path) == clean
    assert (
        direct.details["unread_files"]
        == published.manifest["details"]["unread_files"]
        == direct.warnings
        == []
    )
    assert words.find(published.path, "lait").warnings == []
    (tmp_path / "in/test/data-00000-of-00001.arrow").unlink()
    with pytest.raises(
        InputError, match=r"state\.json: it lists data-00000-of-00001\.arrow, which is not there"
    ):
        kit_profile(tmp_path / "in", tmp_path / "out")


def test_tables_and_unnamed_text_beside_a_corpus_are_left_unread_unless_they_are_named(tmp_path):
    corpus = write_parquet(tmp_path / "in/a.parquet", ["one"])
    labels = saved(tmp_path, "in/labels.csv", "id,label\n1,x\n")
    saved(tmp_path, "in/more.csv", "id,contents\n1,two\n")
    saved(tmp_path, "in/log.1", "started\n")
    saved(tmp_path, "in/README.md", "About\n")

    with pytest.raises(DoubtfulResult, match=r"2 of 4 files.*labels\.csv, log\.1"):
        words.profile(tmp_path / "in/*", tmp_path / "out")
    result = words.profile(tmp_path / "in/*", tmp_path / "out", words.WordsOptions(accept=["unread-files"]))

    assert rows(tmp_path / "out") == counted(["one", "two"])
    assert result.details["unread_files"] == ["labels.csv", "log.1"]
    assert len(result.warnings) == 3
    with pytest.raises(InputError, match=r"labels\.csv: no column 'contents'"):
        kit_profile([corpus, labels], tmp_path / "out")


def test_plain_text_is_in_the_null_group(tmp_path):
    write_parquet(tmp_path / "in/a.parquet", ["a"], {"g": pa.array(["x"])})
    saved(tmp_path, "in/b.txt", "b\nb c\n")

    out = kit_profile(tmp_path / "in", tmp_path / "out", group_column="g")

    assert [row[:2] for row in rows(out, "groups")] == [(None, 2), ("x", 1)]
    assert summary(out)["documents"] == 3
