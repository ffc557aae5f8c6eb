import gzip
import json
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailrace import InputError, UsageError, words
from tailrace.sdk.storage.locations import file_info
from tailrace.words.readers import text_files
from tailrace.words.readers.sources import open_source
from tests.words.corpus import (
    contents,
    counted,
    json_lines,
    kit_profile,
    read_blocks,
    rows,
    saved,
    summary,
    tables,
    write_parquet,
)

LINES = ["Café au lait", "", 'Say "grüß dich"', "Café au lait", "€5 x"]
TEXT, RECORDS = "\n".join(LINES) + "\n", json_lines(LINES)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    out = kit_profile(write_parquet(folder / "in.parquet", LINES), folder / "out")
    assert rows(out) == counted(LINES)
    return tables(out)


WAYS_TO_SAVE = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip in members": lambda text: gzip.compress(text.encode()[:4]) + gzip.compress(text.encode()[4:]),
    "zstd in frames": lambda text: zstd(text.encode()[:4]) + zstd(text.encode()[4:]),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize(
    ("name", "text"), [("a 'é' [1].TXT", TEXT), ("a.jsonl.gz", RECORDS)], ids=["txt", "jsonl"]
)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, clean, way, name, text):
    source = saved(tmp_path, name, WAYS_TO_SAVE[way](text))

    assert tables(kit_profile(source, tmp_path / "out", shards=3)) == clean


@pytest.mark.parametrize(
    "text",
    [
        RECORDS.replace("\n", "\n\n"),
        RECORDS.replace("\n", " \n  \n\ufeff"),
        RECORDS.replace("contents", "Contents "),
        RECORDS.replace('"id": 1', '"id": NaN, "more": [{"contents": 1}]'),
        "".join(json.dumps({"contents": line, "id": [line, 1][not line]}) + "\n" for line in LINES),
    ],
)
def test_json_lines_may_vary(tmp_path, clean, text):
    assert tables(kit_profile(saved(tmp_path, "a.json", text), tmp_path / "out")) == clean


def test_another_encoding_is_refused_until_it_is_named(tmp_path, clean):
    source = saved(tmp_path, "a.txt", TEXT.encode("cp1252"))

    with pytest.raises(InputError, match=r"a.txt, line 1: not valid UTF-8.*encoding option"):
        kit_profile(source, tmp_path / "out")
    assert tables(kit_profile(source, tmp_path / "out", encoding="cp1252")) == clean
    with pytest.raises(UsageError, match="'rot13' is not an encoding"):
        words.WordsOptions.parse({"encoding": "rot13"})


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_every_kind_of_string_column_is_read(tmp_path, clean, kind, use_dictionary):
    column = pa.array([None, *LINES]).cast(kind)
    source = write_parquet(tmp_path / "no-ending", column, use_dictionary=use_dictionary)

    assert tables(kit_profile(source, tmp_path / "out")) == clean
    assert summary(tmp_path / "out")["null_documents"] == 1


def test_a_text_file_can_be_one_document(tmp_path):
    out = kit_profile(saved(tmp_path, "a.txt", TEXT), tmp_path / "out", text_document="file", shards=3)

    assert rows(out) == counted([TEXT])


@pytest.mark.parametrize("values", [["1", "2", None], [1, 2, None], [1.0, 2.0, None]])
def test_nested_and_numeric_groups_are_alike_in_parquet_and_json(tmp_path, values):
    records = [{"doc": {"text": "a b", "year": value}} for value in values] + [{"doc": None}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    saved(tmp_path, "b.jsonl", "\n".join(map(json.dumps, records)))

    out = kit_profile(tmp_path, tmp_path / "out", doc_column="doc.text", group_column="doc.year")

    assert [row[:3] for row in rows(out, "groups")] == [("1", 2, 0), ("2", 2, 0), (None, 2, 2)]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_each_line_is_read_once_wherever_a_file_is_cut(tmp_path, monkeypatch, mark):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 5)
    monkeypatch.setattr(text_files, "_PEEK_BYTES", 3)
    text = "one\r\n\r\ntwö\rthree is long\n\n\rfour\r\nend"
    source = open_source(file_info(saved(tmp_path, "a.txt", mark + text)), words.WordsOptions())

    assert source.most_parts > 30
    for parts in range(1, source.most_parts + 1):
        streams = (stream for part in range(parts) for stream in source.streams(part, parts))
        assert read_blocks(streams) == list(enumerate(text.splitlines(), 1))


GOOD = b'{"contents": "a", "more": "enough for Arrow to parse the block"}\r\n' * 300


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", b"ok\r\n" * 300 + b"\xed\xa0\x80\n", "line 301: not valid UTF-8"),
        ("a.txt", b"\xc3\n\xa9", "line 1: not valid UTF-8"),
        ("a.txt.gz", gzip.compress(GOOD)[:-9], "cut short or damaged"),
        ("a.txt.zst", zstd(GOOD)[:-3], "cut short or damaged"),
        ("a.jsonl", GOOD + b'{"contents": "\xff"}', "line 301: not valid UTF-8"),
        ("a.jsonl", GOOD + b'{"contents": "\\udc00"}', "line 301: .*half a surrogate pair"),
        ("a.jsonl", GOOD + b'{"contents": "cut', "line 301: not valid JSON"),
        ("a.jsonl", GOOD + b'{"contents": "a"} {"contents": "b"}', "line 301: not valid JSON"),
        ("a.jsonl", GOOD + b"null\n", "line 301: expected one JSON object"),
        ("a.jsonl.gz", gzip.compress(GOOD + b'{"contents": 7}'), "line 301: .*holds a number, not text"),
        ("a.jsonl", b'{"a":' * 100_000, "line 1: the record is nested too deeply"),
        (
            "a.jsonl",
            b'{"body": "a", "url": 1}',
            "no field 'contents' or 'text' or 'content'. It has: 'body', 'url'",
        ),
        ("a.parquet", b"", "damaged or cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(tmp_path, name, data, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        kit_profile(saved(tmp_path, name, data), tmp_path / "out", shards=3)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (pa.array([b"Hi"]), {}, "column 'contents': it holds binary, not text"),
        (pa.array([[1]]), {}, "column 'contents': it holds int64"),
        (pa.array(["a"]), {"doc_column": "text"}, "no column 'text'. It has: 'contents'"),
        (pa.array(["a"]), {"group_column": "lang"}, "no column 'lang'.*group_column"),
        (pa.array(["a", "b" * 2000]), {"group_column": "contents"}, "row 2: the group is longer"),
        (pa.array([b"a", None, b"b", b"\xff"]).view(pa.string()), {}, "row 4: the text is not valid UTF-8"),
    ],
    ids=range(6),
)
def test_a_bad_column_is_refused_by_name(tmp_path, column, options, message):
    with pytest.raises(InputError, match=f"a.parquet.*{message}"):
        kit_profile(
            write_parquet(tmp_path / "a.parquet", column, row_group_size=2), tmp_path / "out", **options
        )


def test_every_schema_is_checked_first_and_the_earlier_profile_stays(tmp_path):
    out = kit_profile(write_parquet(tmp_path / "in/a.parquet", LINES), tmp_path / "out")
    before = contents(out)
    saved(tmp_path / "in", "b.parquet", "junk")
    saved(tmp_path / "in", "c.jsonl", "{}")

    with pytest.raises(InputError, match=r"(?s)2 problems.*b\.parquet.*c\.jsonl"):
        kit_profile(tmp_path / "in", out)
    assert contents(out) == before


@pytest.mark.parametrize("resources", [{"threads": 1}, {"threads": 4, "shards": 4}])
def test_a_file_that_is_set_aside_is_listed_and_adds_nothing(tmp_path, clean, resources):
    write_parquet(tmp_path / "a.parquet", LINES)
    saved(tmp_path, "b.jsonl", (GOOD * 3 + b"oops\n") * 2)

    result = words.profile(
        tmp_path,
        tmp_path / "out",
        words.WordsOptions(tokenizer="kit", skip_bad_files=True, accept=["unread-files"], **resources),
    )

    problem = "line 901: expected one JSON object on each line, not 'oops'."
    assert tables(tmp_path / "out") == clean
    assert summary(tmp_path / "out")["bad_files"] == [{"name": "b.jsonl", "problem": problem}]
    assert result.warnings[:-1] == [f"set aside b.jsonl: {problem}"]
    with pytest.raises(InputError, match="line 901"):
        kit_profile(tmp_path / "b.jsonl", tmp_path / "out", skip_bad_files=True)


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.txt.zst", "a.jsonl.zst"])
def test_an_endless_line_is_refused_within_a_cap_on_memory_and_time(tailrace, tmp_path, name):
    source = saved(tmp_path, name, zstd(b"a" * (16 << 20)) * 1000)

    result = tailrace("words", "profile", source, "-o", tmp_path / "out", "-@2", status=2, preexec_fn=capped)

    assert "line 1: longer than 256.0 MiB" in result.stderr


@pytest.mark.slow
def test_a_dictionary_is_not_expanded_all_at_once(tailrace, tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 2000), ["a" + " " * 1_000_000])
    source = write_parquet(tmp_path / "a.parquet", column, store_schema=False)

    tailrace("words", "profile", source, "-o", tmp_path / "out", "-@2", preexec_fn=capped)

    assert rows(tmp_path / "out") == [("a", 2000, 2000)]


def test_a_profile_beside_its_corpus_replaces_none_of_its_files(tmp_path):
    (tmp_path / "a.txt").write_text("one two\n")
    (tmp_path / "metadata.json").write_text("{}")

    with pytest.raises(UsageError, match=r"metadata\.json: this would be replaced"):
        words.profile(tmp_path, tmp_path, words.WordsOptions(kit_output=True))

    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "metadata.json"]


def test_a_bad_file_is_told_from_its_namesakes(tmp_path):
    for folder, text in {"good": '{"contents": "x"}', "bad": "{"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.jsonl").write_text(text)

    summary = words.profile(
        tmp_path / "*/part.jsonl", tmp_path / "out", words.WordsOptions(skip_bad_files=True, accept=["all"])
    )

    assert str(tmp_path / "bad" / "part.jsonl") in summary.warnings[0]
