import json
import sys
from collections import Counter

import pytest

import tailrace as api
from benchmarks.generators.words import train_tokenizer
from tailrace import UsageError, words
from tests.words.corpus import contents, profile, random_documents, rows, saved, summary, write_parquet

tokenizers = pytest.importorskip("tokenizers", reason="the tokens extra is not installed")

DOCUMENTS = random_documents(300)
GROUPS = [["en", None, "de"][number % 3] for number in range(len(DOCUMENTS))]


@pytest.fixture(scope="module")
def spec():
    return train_tokenizer(filter(None, DOCUMENTS), 40)


@pytest.fixture
def tokenizer(tmp_path, spec):
    return str(saved(tmp_path, "in/tokenizer.json", json.dumps(spec)))


@pytest.fixture
def corpus(tmp_path):
    for name, part in (("a", slice(200)), ("b", slice(200, None))):
        write_parquet(
            tmp_path / f"in/{name}.parquet", DOCUMENTS[part], {"g": GROUPS[part]}, row_group_size=50
        )
    return tmp_path / "in"


def lengths(tokenizer):
    encoder = tokenizers.Tokenizer.from_file(tokenizer).compile()
    return [(g, len(encoder.encode(t).ids)) for g, t in zip(GROUPS, DOCUMENTS, strict=True) if t is not None]


def test_totals_and_lengths_equal_the_librarys_also_by_group(corpus, tokenizer, tmp_path):
    options = words.WordsOptions(count_tokens=tokenizer, group_column="g")

    result = words.profile(corpus, out := tmp_path / "out", options)

    expected = lengths(tokenizer)
    assert result.warnings == []
    assert (
        result.figures["words"]
        < result.figures["tokens"]
        == sum(n for _, n in expected)
        < result.figures["bytes"]
    )
    assert {n: docs for name, n, docs in rows(out, "lengths") if name == "tokens"} == Counter(
        n for _, n in expected
    )
    assert {(group, n): docs for group, n, docs in rows(out, "group_tokens")} == Counter(expected)
    assert {row[0]: row[-1] for row in rows(out, "groups")} == {
        group: sum(n for g, n in expected if g == group) for group in GROUPS[:3]
    }


def test_padding_truncation_and_added_tokens_do_not_change_the_count(corpus, tokenizer, spec, tmp_path):
    plain = summary(profile(corpus, tmp_path / "out", count_tokens=tokenizer))["tokens"]
    first = list(next(iter(spec["model"]["vocab"].items())))
    padding = {
        "strategy": {"Fixed": 900},
        "direction": "Right",
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": first[0],
    }
    settings = {
        "truncation": {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
        "padding": padding | {"pad_to_multiple_of": None},
        "post_processor": {"type": "BertProcessing", "sep": first, "cls": first},
    }
    saved(corpus, "tokenizer.json", json.dumps(spec | settings))

    assert {n for _, n in lengths(tokenizer)} == {900}
    assert summary(profile(corpus, tmp_path / "out", count_tokens=tokenizer))["tokens"] == plain


def test_tokens_are_merged_if_every_profile_has_them(corpus, tokenizer, tmp_path):
    options = {"count_tokens": tokenizer, "group_column": "g", "accept": ["lost-rows"]}
    a, b = (profile(corpus / f"{name}.parquet", tmp_path / name, **options) for name in "ab")
    without = profile(corpus / "b.parquet", tmp_path / "without", group_column="g")

    words.merge([a, b], tmp_path / "both")
    mixed = words.merge([a, without], tmp_path / "mixed")

    assert contents(tmp_path / "both") == contents(profile(corpus, tmp_path / "all", shards=3, **options))
    assert contents(tmp_path / "mixed") == contents(
        profile(corpus / "*.parquet", tmp_path / "all", group_column="g")
    )
    assert mixed.warnings[0].startswith("tokens are left out")


def test_another_tokenizer_at_the_same_path_counts_again(corpus, tokenizer, tmp_path):
    def run():
        options = {"count_tokens": tokenizer}
        return api.run("words", "2026-03-01", input=corpus, options=options, home=tmp_path / "home")

    before = run().manifest["figures"]["tokens"]
    saved(corpus, "tokenizer.json", json.dumps(train_tokenizer(filter(None, DOCUMENTS), 5)))

    assert before < run().manifest["figures"]["tokens"] == sum(n for _, n in lengths(tokenizer))


def test_a_bad_tokenizer_or_a_missing_library_is_named(corpus, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"config\.json: not a tokenizer\.json"):
        profile(
            corpus,
            tmp_path / "out",
            count_tokens=str(saved(tmp_path, "config.json", "{}")),
            skip_bad_files=True,
        )
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(UsageError, match=r"count_tokens option needs the tokenizers library.*\[tokens\]"):
        profile(corpus, tmp_path / "out", count_tokens=str(tmp_path / "config.json"))
