import json
import os
import random
import shutil

import numpy as np
import pytest

import tailrace as api
from tailrace import InputError, UsageError, words
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.words.finding import rereading
from tailrace.words.finding.excerpts import excerpts
from tailrace.words.text.strings import Strings
from tests.words.corpus import kit_profile, phrases, random_documents, saved, summary, write_parquet
from tests.words.forms import FORMS

BANNER = "We use cookies."


def places(documents):
    return [(os.path.basename(document.file), document.unit, document.row) for document in documents]


@pytest.fixture
def train(tmp_path):
    first = [BANNER, None, "The river's FLOOD, warning!", BANNER, "flood\nwarnings", "twice"]
    write_parquet(tmp_path / "train/a.parquet", first, row_group_size=2)
    saved(tmp_path, "train/b.csv", FORMS["csv"]([{"contents": t} for t in ("two\nlines", BANNER, "twice")]))
    saved(tmp_path, "train/c.txt", "\n" + "far " * 100 + "flood  warning " + "on " * 100)
    return kit_profile(tmp_path / "train", tmp_path / "train-profile")


def test_a_phrase_is_found_as_the_profile_counted_it(train):
    found = words.find(train, "Flood warning")

    assert places(found.documents) == [("a.parquet", "row", 3), ("c.txt", "line", 2)]
    assert found.documents[0].excerpt == "The river's FLOOD, warning!"
    assert (
        found.documents[1].excerpt.startswith("…r far")
        and "far flood warning on" in found.documents[1].excerpt
    )
    assert (found.has_more, found.warnings) == (False, [])
    assert words.find(train, "flood", 2).has_more
    assert words.find(train, "floo").documents == []
    with pytest.raises(UsageError, match="finds no word in '!'"):
        words.find(train, "!")


def test_every_document_with_a_phrase_is_listed(tmp_path):
    documents = random_documents(500)
    out = kit_profile(
        write_parquet(tmp_path / "a.parquet", documents, row_group_size=70), tmp_path / "out", ngrams=2
    )

    for phrase in words.top(out, 3, ngrams=True):
        found = words.find(out, phrase.word, None, words.WordsOptions(threads=3)).documents

        assert len(found) == phrase.documents
        assert [d.row for d in found] == [
            n for n, t in enumerate(documents, 1) if phrase.word in phrases(t or "", 2)
        ]


def test_the_largest_groups_of_duplicates_come_first(train):
    groups = words.duplicates(train).groups

    assert [(group.count, group.documents[0].excerpt) for group in groups] == [(3, BANNER), (2, "twice")]
    assert places(groups[0].documents) == [
        ("a.parquet", "row", 1),
        ("a.parquet", "row", 4),
        ("b.csv", "line", 4),
    ]
    assert sum(group.count - 1 for group in groups) == summary(train)["duplicate_documents"]
    assert [len(group.documents) for group in words.duplicates(train, 1, each=2).groups] == [2]


def test_a_test_set_is_found_in_the_training_set(train, tmp_path):
    test = kit_profile(saved(tmp_path, "test.txt", f"new\ntwice\n{BANNER}\nTwice\n"), tmp_path / "test")

    found = words.shared(test, train, exact=True)

    assert (found.texts, found.first_documents, found.second_documents, found.first_share) == (2, 2, 5, 0.5)
    assert places(found.listed[1].first.documents) == [("test.txt", "line", 2)]
    assert places(found.listed[1].second.documents) == [("a.parquet", "row", 6), ("b.csv", "line", 5)]
    assert words.shared(test, kit_profile(saved(tmp_path, "x.txt", "x"), tmp_path / "x")).listed == []


def test_changed_sources_are_named_even_at_the_same_size_and_time(train, tmp_path):
    source = tmp_path / "train/c.txt"
    os.utime(source, (1, 1))
    assert words.find(train, "flood").warnings == []
    assert words.find(train, "flood", 1).warnings == []

    kit_profile(tmp_path / "train", train)
    source.write_text(source.read_text().replace("far", "fur"))
    with pytest.raises(DoubtfulResult, match=r"c\.txt has changed"):
        words.find(train, "flood", 1)
    os.utime(source, (1, 1))
    accepting = words.WordsOptions(accept=["changed-sources"])
    assert "the sources have changed" in words.find(train, "flood", options=accepting).warnings[0]

    source.unlink()
    with pytest.raises(InputError, match=r"c\.txt is gone"):
        words.find(train, "flood", 1)


def test_a_profile_that_does_not_record_its_files_takes_them_as_an_argument(train, tmp_path):
    (train / "sources.json").unlink()

    with pytest.raises(InputError, match=r"does not record the files.*--source"):
        words.find(train, "flood")
    unplaced = words.duplicates(train, exact=True)
    assert ([group.count for group in unplaced.groups], len(unplaced.warnings)) == ([3, 2], 1)
    found = words.find(train, "flood", source=tmp_path / "train")
    assert (len(found.documents), found.warnings) == (3, [])
    with pytest.raises(DoubtfulResult, match="not those that"):
        words.find(train, "flood", 1, source=tmp_path / "train/a.parquet")


def test_published_and_merged_profiles_know_their_files(train, tmp_path):
    saved(tmp_path, "home/landing/words/2026-03-01/d.jsonl", '{"body": "x"}\n{"body": "A flood"}\n')
    saved(tmp_path, "home/landing/words/2026-03-01/e.jsonl", '{"body": "flood"}\nbad\n')
    api.run(
        "words",
        "2026-03-01",
        options={"doc_column": "body", "skip_bad_files": True, "tokenizer": "kit", "accept": ["all"]},
        home=tmp_path / "home",
    )
    day = shutil.move(tmp_path / "home", tmp_path / "moved") / "published/words/2026-03-01"

    words.merge([day, train], tmp_path / "both")

    assert places(words.find(day, "flood").documents) == [("d.jsonl", "line", 2)]
    found = words.find(tmp_path / "both", "flood")
    assert (len(found.documents), found.warnings) == (4, [])


def test_the_commands_print_places_and_keep_text_as_text(tailrace, tmp_path):
    source = saved(tmp_path, "a.txt", "red \x1b[31m alert\nother\nred \x1b[31m alert\n")
    out = kit_profile(source, tmp_path / "out")

    found = tailrace("words", "find", out, "alert", "-n", "1")
    groups = tailrace("words", "duplicates", out).stdout
    both = tailrace("words", "shared", out, out, "--all", "--json")

    assert found.stdout == f"{source}, line 1: red \\x1b[31m alert\n"
    assert "Listed the first 1 document." in found.stderr
    assert groups == f"2 copies: red \\x1b[31m alert\n  {source}, line 1\n  {source}, line 3\n"
    assert [json.loads(line)["first"]["count"] for line in both.stdout.splitlines()] == [2, 1]
    assert "2 texts in both: 3 documents" in both.stderr


def test_a_stored_default_column_still_finds_the_usual_names(tmp_path):
    out = kit_profile(saved(tmp_path, "a.jsonl", '{"text": "flood"}'), tmp_path / "out")
    sources = out / "sources.json"
    sources.write_text(sources.read_text().replace('"doc_column": null', '"doc_column": "contents"'))

    assert len(words.find(out, "flood").documents) == 1


def test_excerpts_are_cut_by_characters_and_put_on_one_line():
    rng = random.Random(0)
    texts = ["".join(rng.choices("aé語😀 \n\u2003", k=rng.randrange(300))) for _ in range(200)]
    strings, at = (
        Strings.of([b"skipped", *map(str.encode, texts)])[1:],
        [rng.randint(0, len(t)) for t in texts],
    )
    places = strings.offsets[:-1] + [len(text[:n].encode()) for text, n in zip(texts, at, strict=True)]

    found = excerpts(strings, np.arange(len(texts)), places)

    for text, start, excerpt in zip(texts, (max(0, n - 50) for n in at), found, strict=True):
        shown = " ".join(text[start : start + 140].split())
        assert excerpt == "…" * (start > 0) + shown + "…" * (start + 140 < len(text))


@pytest.mark.parametrize("gathered", [1, 3, 1024])
def test_small_files_that_are_searched_together_keep_their_places(tmp_path, monkeypatch, gathered):
    monkeypatch.setattr(rereading, "_GATHERED_FILES", gathered)
    lines = {"a.txt": 1, "b.txt": 3, "d.txt": 2, "e.txt": 30_000, "f.txt": 4}
    for name, line in lines.items():
        saved(tmp_path, f"in/{name}", "".join(f"{name[0]}{n}\n" for n in range(line - 1)) + BANNER)
    saved(tmp_path, "in/c.txt", "")
    profile = kit_profile(tmp_path / "in", tmp_path / "profile")
    expected = [(name, "line", line) for name, line in lines.items()]

    assert places(words.find(profile, BANNER).documents) == expected
    assert places(words.duplicates(profile).groups[0].documents) == expected
