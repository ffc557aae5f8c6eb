import csv
import json
import math
from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailrace import UsageError, words
from tailrace.sdk.storage.locations import file_info
from tailrace.words.counting import sorting, tally
from tailrace.words.profiles import tables
from tailrace.words.readers.sources import open_source
from tailrace.words.stages import units
from tests.words.corpus import (
    contents,
    counted,
    kit_profile,
    phrases,
    random_documents,
    rows,
    split,
    summary,
    write_parquet,
)

DOCUMENTS = random_documents(3000)
GROUPS = [["en", "de", None, "", "a\0b"][number % 7 % 5] for number in range(len(DOCUMENTS))]
TEXTS = [text for text in DOCUMENTS if text is not None]
EVERYTHING = {"ngrams": 2, "top_ngrams": 40, "group_column": "language"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for name, part in (("a", slice(2500)), ("b", slice(2500, None))):
        write_parquet(
            folder / f"{name}.parquet", DOCUMENTS[part], {"language": GROUPS[part]}, row_group_size=200
        )
    return folder


@pytest.fixture(scope="module")
def whole(corpus, tmp_path_factory):
    return kit_profile(corpus, tmp_path_factory.mktemp("whole"), threads=1, **EVERYTHING)


@pytest.mark.parametrize("name", ["sample1", "edge_cases"])
def test_counts_equal_the_kits_but_for_its_null_document(reference_data, tmp_path, name):
    kit_profile(reference_data / "words" / f"{name}.parquet", tmp_path, kit_output=True)

    expected = (reference_data / "words/expected" / f"{name}.csv").read_bytes().splitlines()
    expected = [line for line in expected if (name, line) != ("edge_cases", b"none,1")]
    assert sorted((tmp_path / "words.csv").read_bytes().split(b"\r\n")) == sorted([*expected, b""])
    assert sorted(f"{word},{count}".encode() for word, count, _ in rows(tmp_path)) == sorted(expected)


def test_statistics_equal_the_kits(reference_data, tmp_path):
    kit_profile(reference_data / "words/sample1.parquet", tmp_path, kit_output=True)

    ours, theirs = (
        json.loads(path.read_text())["job_output_stats"]
        for path in (tmp_path / "metadata.json", reference_data / "words/expected/sample1.metadata.json")
    )
    measured = {"processing_time": None, "words memory, GB": None}
    assert ours.keys() == theirs.keys()
    assert ours | measured == theirs | measured


def test_words_and_totals_follow_the_rule(whole):
    expected = counted(DOCUMENTS)
    totals = {
        "documents": len(TEXTS),
        "null_documents": DOCUMENTS.count(None),
        "empty_documents": TEXTS.count(""),
        "wordless_documents": sum(not split(text) for text in TEXTS),
        "duplicate_documents": len(TEXTS) - len(set(TEXTS)),
        "bytes": len("".join(TEXTS).encode()),
        "words": sum(count for _, count, _ in expected),
        "distinct_words": len(expected),
        "words_seen_once": sum(count == 1 for _, count, _ in expected),
        "distinct_groups": 5,
        "source_files": 2,
    }

    assert rows(whole) == expected
    assert {name: summary(whole)[name] for name in totals} == totals
    letters = sum(len(word) * count for word, count, _ in expected)
    assert summary(whole)["mean_word_length"] == round(letters / totals["words"], 4)


@pytest.mark.parametrize(
    ("measure", "length"),
    [
        ("bytes", lambda text: len(text.encode())),
        ("characters", len),
        ("lines", lambda text: len(text.splitlines())),
        ("words", lambda text: len(split(text))),
    ],
)
def test_length_quantiles_and_histograms_are_exact(whole, measure, length):
    lengths, found = sorted(map(length, TEXTS)), summary(whole)["lengths"][measure]

    for percent, value in found["quantiles"].items():
        assert value == lengths[max(0, math.ceil(len(lengths) * int(percent) / 100) - 1)]
    histogram = {bin["high"].bit_length(): bin["documents"] for bin in found["histogram"] if bin["documents"]}
    assert histogram == Counter(value.bit_length() for value in lengths)
    assert {n: docs for name, n, docs in rows(whole, "lengths") if name == measure} == Counter(lengths)


def test_the_most_common_phrases_are_exact(whole):
    expected = counted(DOCUMENTS, partial(phrases, size=2))

    assert rows(whole, "ngrams") == expected[:40]
    assert summary(whole)["ngrams"] == {
        "size": 2,
        "max_undercount": 0,
        "max_unlisted": expected[40][1],
        "max_unstored": 0,
    }
    assert rows(whole, "rarer_ngrams") == expected[40:]


def test_each_group_has_its_figures_and_words(whole):
    assert len(rows(whole, "groups")) == 5
    for group, *figures in rows(whole, "groups"):
        members = [text for text, name in zip(DOCUMENTS, GROUPS, strict=True) if name == group]
        texts, expected = [text for text in members if text is not None], counted(members)
        size, total = len("".join(texts).encode()), sum(row[1] for row in expected)

        assert figures == [len(texts), members.count(None), texts.count(""), size, total, len(expected)]
        assert [row[1:] for row in rows(whole, "group_words") if row[0] == group] == expected


@pytest.mark.parametrize(
    "resources",
    [
        {"threads": 4},
        {"threads": 3, "memory": "1M"},
        {"shards": 3},
        {"shards": 5, "memory": "8M", "skip_bad_files": True},
    ],
)
def test_every_byte_is_the_same_for_any_threads_memory_or_shards(corpus, whole, tmp_path, resources):
    assert contents(kit_profile(corpus, tmp_path, **EVERYTHING, **resources)) == contents(whole)


def test_a_vocabulary_larger_than_memory_spills_and_stays_exact(tmp_path, monkeypatch):
    documents = [
        " ".join(f"{n * 7919 % 150_000:x}" for n in range(d, d + 100)) for d in range(0, 200_000, 100)
    ]
    spills, spill = Counter(), sorting.spill
    for module in (sorting, tally):
        monkeypatch.setattr(
            module, "spill", lambda *a, name=module.__name__: spills.update([name]) or spill(*a)
        )

    kit_profile(write_parquet(tmp_path / "in.parquet", documents), tmp_path / "out", memory="2M", threads=2)

    assert rows(tmp_path / "out") == counted(documents)
    assert len(spills) == 2


def test_very_long_words_are_counted_whole(tmp_path):
    long = "Ab" * 1_500_000
    documents = [f"{long} {long}c {long}", long.upper() + ".", "Σ" * 400_000]

    kit_profile(write_parquet(tmp_path / "in.parquet", documents), tmp_path / "out", memory="4M")

    assert rows(tmp_path / "out") == counted(documents)


@pytest.mark.parametrize("documents", [[], [None], ["", "..."]])
@pytest.mark.parametrize("shards", [1, 3])
def test_no_words_give_an_empty_table(tmp_path, documents, shards):
    source = write_parquet(tmp_path / "in.parquet", documents, {"language": ["en"] * len(documents)})

    out = kit_profile(source, tmp_path / "out", shards=shards, kit_output=True, **EVERYTHING)

    assert pq.read_schema(out / "words.parquet").names == ["word", "count", "documents"]
    assert (rows(out), (out / "words.csv").read_bytes()) == ([], b"")


def test_the_tokenizer_is_named_and_the_csv_keeps_its_words(tmp_path):
    source = write_parquet(tmp_path / "in.parquet", ["1,000 =cmd() don't"])

    out = kit_profile(source, tmp_path / "out", tokenizer="unicode", kit_output=True)

    assert summary(out)["tokenizer"] == "unicode"
    assert json.loads(pq.read_schema(out / "words.parquet").metadata[b"tailrace"])["tokenizer"] == "unicode"
    table = csv.reader((out / "words.csv").read_text().splitlines())
    assert list(table) == [["1,000", "1"], ["cmd", "1"], ["don't", "1"]]


def test_a_rerun_replaces_its_own_files_and_neither_counts_them_nor_removes_others(tmp_path):
    write_parquet(tmp_path / "in.parquet", ["a b"])
    out = kit_profile(tmp_path, tmp_path / "out", ngrams=2, kit_output=True)
    (out / "notes.md").write_text("mine")

    result = words.profile(tmp_path, out, words.WordsOptions(accept=["unread-files"]))

    assert rows(out) == [("a", 1, 1), ("b", 1, 1)]
    kept = {
        "fingerprints.parquet",
        "lengths.parquet",
        "words.parquet",
        "summary.json",
        "sources.json",
        "notes.md",
    }
    assert {path.name for path in out.iterdir()} == kept
    assert len(result.warnings) == 1
    assert "unread or empty: out/notes.md." in result.warnings[0]


def test_top_and_lookup_answer_from_the_stored_profile(whole):
    expected = [words.WordCount(*row, rank) for rank, row in enumerate(counted(DOCUMENTS), 1)]
    german = counted(text for text, group in zip(DOCUMENTS, GROUPS, strict=True) if group == "de")

    assert words.top(whole, 3) == expected[:3]
    assert words.top(whole, 10**9) == expected
    assert words.top(whole, 1, ngrams=True) == [words.WordCount(*rows(whole, "ngrams")[0], 1)]
    assert words.top(whole, 1, group="de") == [words.WordCount(*german[0], 1)]
    assert words.lookup(whole, german[9][0], group="de") == [words.WordCount(*german[9], 10)]
    assert words.lookup(whole / "words.parquet", [expected[-1].word, "SAME!", "absent", "?"]) == [
        expected[-1],
        next(row for row in expected if row.word == "same"),
        words.WordCount("absent", 0, 0, None),
        words.WordCount("?", 0, 0, None),
    ]
    with pytest.raises(UsageError, match="no group is called 'fr'"):
        words.top(whole, group="fr")


@pytest.mark.parametrize("resources", [{"memory": "1M", "threads": 2}, {"shards": 3}])
def test_the_most_common_phrases_are_exact_when_they_spill_and_tie(tmp_path, monkeypatch, resources):
    documents = [*random_documents(3000), "a a " * 20_000]
    source = write_parquet(tmp_path / "in.parquet", documents, row_group_size=500)
    monkeypatch.setattr(units, "RARER_NGRAMS_KEPT", 0)

    kit_profile(source, tmp_path / "out", ngrams=3, top_ngrams=4000, **resources)

    expected = counted(documents, lambda text: phrases(text, 3))[:4000]
    assert rows(tmp_path / "out", "ngrams") == expected
    assert expected[-1][1] == 1


def test_words_that_shards_write_by_range_are_the_same_file(tmp_path, monkeypatch):
    documents = random_documents(400)
    source = write_parquet(tmp_path / "in.parquet", documents, row_group_size=50)
    monkeypatch.setattr(tables, "SECTION_ROWS", 97)

    whole, ranged = (kit_profile(source, tmp_path / f"{n}", shards=n) and tmp_path / f"{n}" for n in (1, 4))

    assert pq.read_metadata(ranged / "words.parquet").num_row_groups > 15
    assert pq.read_table(ranged / "words.parquet", page_checksum_verification=True)
    assert rows(ranged) == counted(documents)
    assert contents(ranged) == contents(whole)
    assert (
        len({str(words.profile(source, whole, words.WordsOptions(shards=n)).chart_data) for n in (1, 4)}) == 1
    )


def test_shards_split_an_arrow_file_and_number_its_rows(tmp_path):
    table = pa.table({"text": [text or "" for text in random_documents(60)]})
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=7)

    for shards in (1, 3):
        kit_profile(tmp_path / "in.arrow", tmp_path / f"{shards}", shards=shards, near_duplicates=0.8)

    assert open_source(file_info(tmp_path / "in.arrow"), words.WordsOptions()).most_parts == 9
    assert contents(tmp_path / "3") == contents(tmp_path / "1")
