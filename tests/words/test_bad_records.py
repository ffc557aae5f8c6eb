import gzip

import pyarrow as pa
import pytest

from tailrace import InputError, words
from tailrace.words.readers import text_files
from tests.words.corpus import contents, counted, kit_profile, rows, saved, write_parquet
from tests.words.forms import warc_record

SKIPPING = words.WordsOptions(doc_column="text", skip_bad_records=True, accept=["lost-rows"])
HALF = '{"text": "cut \\ud83d"}'


@pytest.mark.parametrize(
    ("name", "data", "places"),
    [
        ("a.jsonl", f'oops\n{{"text": "a"}}\n\n{HALF}\n{{"text": 7}}\n{{"text": "b"}}\n{{"te', [1, 4, 5, 7]),
        ("a.json", f'[{{"text": "a"}}, {HALF}, 7, {{"text": "b"}}]', [2, 3]),
        ("a.txt.gz", gzip.compress(b"a\n\xff\nb\n"), [2]),
        ("a.csv", b"id,text\n1,a\n2,x,y\n3,\xff\n4\n5,b\n", [3, 4, 5]),
        ("a.wet", b"".join(warc_record("conversion", text) for text in (b"a", b"\xff", b"b")), [2]),
    ],
    ids=range(5),
)
def test_bad_records_are_counted_and_listed_and_the_rest_is_kept(tmp_path, name, data, places):
    source = saved(tmp_path, name, data)

    result = words.profile(source, tmp_path / "out", SKIPPING)

    listed = rows(tmp_path / "out", "bad_records")
    assert rows(tmp_path / "out") == counted(["a", "b"])
    assert [(file, row) for file, _, row, _ in listed] == [(name, place) for place in places]
    assert (result.rows_in, result.set_aside["bad_records"]) == (2 + len(places), len(places))
    assert result.warnings[-1].endswith("[lost-rows]")
    assert result.warnings[:-1] == [
        f"set aside {file}, {unit} {row}: {why}" for file, unit, row, why in listed
    ]
    with pytest.raises(InputError, match=f"{name}, (line|record) {places[0]}: "):
        kit_profile(source, tmp_path / "out", doc_column="text")


def test_a_file_name_cannot_forge_a_line_of_the_warnings(tmp_path):
    saved(tmp_path, "in/a\npublished.txt", b"ok\n\xff\n")

    warning, _ = words.profile(tmp_path / "in", tmp_path / "out", SKIPPING).warnings

    assert warning.startswith("set aside a\\npublished.txt, line 2")


def test_a_bad_row_of_parquet_leaves_the_other_rows_in_their_groups(tmp_path):
    column = pa.array([b"a", b"\xff", None, b"b b", b"c"]).view(pa.string())
    source = write_parquet(tmp_path / "a.parquet", column, {"g": ["x", "x", "y", "y", "z" * 2000]})

    out = kit_profile(source, tmp_path / "out", group_column="g", skip_bad_records=True)

    assert [row[1:3] for row in rows(out, "bad_records")] == [("row", 2), ("row", 5)]
    assert rows(out, "groups") == [("x", 1, 0, 0, 1, 1, 1), ("y", 1, 1, 0, 3, 2, 1)]


def test_the_list_is_the_same_however_the_work_is_cut_and_survives_a_merge(tmp_path, monkeypatch):
    lines = [HALF if number % 97 == 0 else f'{{"text": "w{number}"}}' for number in range(1, 3000)]
    for name in ("a", "b"):
        saved(tmp_path, f"in/{name}.jsonl", "\r\n".join(lines))
    whole = kit_profile(tmp_path / "in", tmp_path / "whole", skip_bad_records=True, threads=1)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 9000)

    cut = kit_profile(tmp_path / "in", tmp_path / "cut", skip_bad_records=True, threads=3, shards=5)
    words.merge(
        [kit_profile(f, tmp_path / f.stem, skip_bad_records=True) for f in sorted(tmp_path.glob("in/*"))],
        tmp_path / "both",
    )

    assert [row[2] for row in rows(whole, "bad_records")] == [*range(97, 3000, 97)] * 2
    assert contents(cut) == contents(tmp_path / "both") == contents(whole)


@pytest.mark.parametrize(
    ("name", "data"), [("a.txt", b"\xe9t\xe9\n"), ("a.jsonl", "<html>\n"), ("a.jsonl", HALF)]
)
def test_nothing_but_bad_records_is_an_error(tmp_path, name, data):
    with pytest.raises(InputError, match=f"{name}, line 1"):
        words.profile(saved(tmp_path, name, data), tmp_path / "out", SKIPPING)
