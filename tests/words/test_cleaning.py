import gzip
import json
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailrace import InputError, UsageError, words
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.words.clean.pipeline import PIPELINE
from tests.words.corpus import profile, published, rows, saved, summary, texts
from tests.words.forms import COMPRESSIONS, FORMS, tar
from tests.words.test_leaks import BAKER

PAGE = " ".join(f"word{number}" for number in range(200))
TEXTS = [PAGE, 'Two\nlines, "quoted"', f"{PAGE} again", 'Two\nlines, "quoted"', f"Quiz: {BAKER}", "Café"]
RECORDS = [{"id": n, "text": text, "language": "en"} for n, text in enumerate(TEXTS)]
KEPT = [0, 1, 5]


def cleaned(tmp_path, source, **options):
    sets = words.CleanOptions(test_sets=str(saved(tmp_path, "test.txt", BAKER)))
    return words.clean(profile(source, tmp_path / "profile", **options), tmp_path / "out", sets)


def test_removed_documents_are_listed_with_what_they_matched(tmp_path):
    source = saved(tmp_path, "in/a.jsonl", FORMS["jsonl"]([*RECORDS, {"text": None}]) + b"\nbad\n")

    result = cleaned(tmp_path, source.parent, skip_bad_records=True, accept=["lost-rows"])

    assert rows(tmp_path / "out", "removed") == [
        (str(source), 3, "near_duplicate", str(source), 1),
        (str(source), 4, "duplicate", str(source), 2),
        (str(source), 5, "leak", "test.txt", 1),
        (str(source), 9, "bad_record", None, None),
    ]
    kept = [*(RECORDS[n] for n in KEPT), {"text": None}]
    assert (tmp_path / "out/clean/a.jsonl").read_bytes() == FORMS["jsonl"](kept) + b"\n"
    assert (result.rows_in, result.rows_out) == (8, 4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ending", ["", ".gz", ".zst"])
def test_every_form_keeps_its_format_and_its_fields(tmp_path, form, ending):
    source = saved(tmp_path, f"a.{form}{ending}", COMPRESSIONS[ending](FORMS[form](RECORDS)))

    cleaned(tmp_path, source)

    copy = tmp_path / "out/clean" / source.name
    assert texts(copy) == [TEXTS[n] for n in KEPT]
    assert copy.read_bytes()[:1] == source.read_bytes()[:1]
    assert "wet" in form or texts(copy, doc_column="language") == ["en"] * 3


def test_columns_of_every_type_are_kept(tmp_path):
    extra = {"view": pa.array(TEXTS, pa.string_view()), "nested": [[{"a": n}] for n in range(6)]}
    table = pa.table({"text": pa.array(TEXTS).dictionary_encode(), **extra}, metadata={"about": "us"})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2)

    cleaned(tmp_path, tmp_path / "a.parquet")

    copy = pq.read_table(tmp_path / "out/clean/a.parquet")
    assert copy.to_pylist() == [table.to_pylist()[n] for n in KEPT]
    assert copy.schema.metadata == {b"about": b"us"}


@pytest.mark.parametrize(
    ("name", "data", "options", "expected"),
    [
        ("a.txt", "a\nb\n\na\nb\n\n\nc\n", {"text_document": "paragraph"}, "a\nb\n\nc\n"),
        ("wiki_00", '<doc id="1">\na\n</doc>\n<doc id="2">\na\n</doc>\n', {}, '<doc id="1">\na\n</doc>\n'),
        ("a.txt", "é\r\né\r\nb".encode("utf-16"), {}, "é\nb"),
        (
            "a.json",
            '{"v": [1], "data": [{"text": "a"}, {"text": "a"}], "n": 2}',
            {},
            '{"v": [1], "data": [\n{"text": "a"}\n], "n": 2}',
        ),
    ],
)
def test_documents_of_several_lines_are_removed_whole(tmp_path, name, data, options, expected):
    cleaned(tmp_path, saved(tmp_path, name, data), **options)

    assert (tmp_path / "out/clean" / name).read_text() == expected


def test_an_archive_is_written_as_an_archive(tmp_path):
    members = {
        "a.txt": "x\ny\n",
        "b.txt": "y\n",
        "c.jsonl.gz": gzip.compress(b'{"text": "x"}\n{"text": "z"}\n'),
    }

    cleaned(tmp_path, saved(tmp_path, "a.tgz", gzip.compress(tar({"inner.tar": tar(members)}))))

    assert texts(tmp_path / "out/clean/a.tgz") == ["x", "y", "z"]


def test_the_leaks_that_the_profile_found_are_removed(tmp_path):
    source, sets = saved(tmp_path, "a.csv", FORMS["csv"](RECORDS)), saved(tmp_path, "test.txt", BAKER)
    out = profile(source, tmp_path / "profile", test_sets=str(sets))
    sets.unlink()

    assert words.clean(out, tmp_path / "out").figures["leaked_documents"] == 1


def test_a_day_is_cleaned_against_signatures_alone(tailrace, tmp_path):
    old, new = (
        saved(tmp_path, "old.txt", f"gone\n{PAGE}\n"),
        saved(tmp_path, "new.txt", f"{PAGE} x\ngone\nnew\n"),
    )
    signed, plain = profile(old, tmp_path / "signed", near_duplicates=0.8), profile(old, tmp_path / "plain")
    today = profile(new, tmp_path / "today")
    old.unlink()

    printed = tailrace(
        "words", "clean", today, "-o", tmp_path / "out", "--against", signed, "--report", tmp_path / "r.html"
    )

    assert "near duplicate documents: 1" in printed.stdout
    assert (tmp_path / "out/clean/new.txt").read_text() == "new\n"
    assert [row[2:] for row in rows(tmp_path / "out", "removed")] == [
        ("near_duplicate", str(old), 2),
        ("duplicate", str(old), 1),
    ]
    with pytest.raises(InputError, match=r"plain: .*near_duplicates"):
        words.clean(today, tmp_path / "out", against=plain)
    with pytest.raises(UsageError, match="would all be removed"):
        words.clean(today, tmp_path / "out", against=profile(new, tmp_path / "again", near_duplicates=0.8))


def test_a_changed_or_moved_corpus_is_noticed(tmp_path):
    source = saved(tmp_path, "in/a.txt", "a\na\n")
    out = profile(source.parent, tmp_path / "profile")
    moved = source.parent.rename(tmp_path / "moved")

    with pytest.raises(InputError, match=r"a\.txt is gone.*--source"):
        words.clean(out, tmp_path / "out")
    assert words.clean(out, tmp_path / "out", source=moved).rows_out == 1
    saved(moved, "a.txt", "a\nb\n")
    with pytest.raises(InputError, match="no longer hold the documents"):
        words.clean(out, tmp_path / "out", source=moved)
    assert (tmp_path / "out/clean/a.txt").read_text() == "a\n"


def test_a_later_run_replaces_its_own_files_and_no_others(tmp_path):
    first, second = (profile(saved(tmp_path, f"{name}.txt", name), tmp_path / name) for name in "ab")
    words.clean(first, tmp_path / "out")

    words.clean(second, tmp_path / "out")

    assert [path.name for path in (tmp_path / "out/clean").iterdir()] == ["b.txt"]
    assert json.loads((tmp_path / "out/clean.json").read_text())["files"] == ["b.txt"]
    with pytest.raises(UsageError, match="the corpus lies here"):
        words.clean(profile(tmp_path / "out/clean", tmp_path / "c"), tmp_path / "out")
    saved(tmp_path, "out/clean/mine.txt", "mine")
    with pytest.raises(UsageError, match=r"mine\.txt: no cleaning wrote this"):
        words.clean(first, tmp_path / "out")


def test_the_pipeline_gives_the_same_bytes_for_any_shards(samples, tmp_path):
    days = [
        published(tmp_path, n, samples / f"words/day-{n}", near_duplicates=0.8, ngrams=None) for n in (1, 2)
    ]

    def run(shards):
        out = tmp_path / f"out-{shards}"
        with direct_job(words.CleanOptions(shards=shards), [], out) as job:
            result = run_stages(PIPELINE, replace(job, sources=days))
        return result, {path.name: path.read_bytes() for path in out.rglob("*.*")}

    result, files = run(1)

    assert (result, files) == run(3)
    removed, counted = rows(tmp_path / "out-1", "removed"), summary(days[1].folder)
    assert (
        result.rows_in == counted["documents"] + counted["null_documents"] == result.rows_out + len(removed)
    )
    assert {row[3] for row in removed} >= {"words/2026-03-01/crawl-1.parquet"}
    again = summary(profile(tmp_path / "out-1/clean", tmp_path / "again", near_duplicates=0.8))
    assert (again["documents"] + again["null_documents"], again["near_duplicate_documents"]) == (
        result.rows_out,
        0,
    )
