import json
import random
from itertools import combinations

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.generators.words import edited, prose
from tailrace import InputError, words
from tailrace.sdk.testing import check_pipeline
from tailrace.words.pipeline import PIPELINE
from tailrace.words.text.minhash import signatures
from tailrace.words.text.tokenizer import tokenize
from tests.words.corpus import as_strings, contents, json_lines, profile, rows, saved, summary, write_parquet
from tests.words.forms import FORMS

PAGE = " ".join(f"word{number}" for number in range(200))


def jaccard(first, second):
    a, b = ({tuple(w[n : n + 5]) for n in range(len(w) - 4)} for w in (first.split(), second.split()))
    return len(a & b) / len(a | b)


def families(count, seed=0):
    """Documents in threes, whose similarities run from a half to one."""
    rng, texts = random.Random(seed), []
    for _ in range(count):
        original = prose(rng, rng.choice([30, 100, 300]))
        edits = (round(len(original) * rng.random() * 0.05) for _ in range(2))
        texts += [" ".join(found) for found in (original, *(edited(rng, original, n) for n in edits))]
    return texts


def table(folder):
    return pq.read_table(folder / "documents.parquet").to_pydict()


def test_signatures_estimate_the_jaccard_similarity_without_bias():
    texts = families(300)

    signed = signatures(tokenize(as_strings(texts), "unicode"))

    errors = [(signed[n] == signed[n + 1]).mean() - jaccard(*texts[n : n + 2]) for n in range(0, 900, 3)]
    assert abs(np.mean(errors)) < 0.005
    assert np.std(errors) < 0.03


def test_signatures_stay_as_they_were_stored():
    (signed,) = signatures(
        tokenize(as_strings(["The river rose, and the internationalisation of 河水 fell."]), "unicode")
    )

    assert (signed[:4].tobytes() + signed[-4:].tobytes()).hex() == "a7226d4bbfd4174b"


def test_close_pairs_are_found_and_distant_ones_are_not(tmp_path):
    texts = families(700)
    out = profile(write_parquet(tmp_path / "a.parquet", texts), tmp_path / "out", near_duplicates=0.8)

    groups = words.duplicates(out, None, each=None).groups

    found = {pair for group in groups for pair in combinations([d.row - 1 for d in group.documents], 2)}
    pairs = {pair for first in range(0, len(texts), 3) for pair in combinations(range(first, first + 3), 2)}
    close = {(a, b) for a, b in pairs if jaccard(texts[a], texts[b]) >= 0.9}
    assert len(close) > 250
    assert len(close & found) >= 0.99 * len(close)
    words.clean(out, tmp_path / "cleaned")
    matched = [(row[1] - 1, row[4] - 1) for row in rows(tmp_path / "cleaned", "removed")]
    with_first = [(group.documents[0].row - 1, d.row - 1) for group in groups for d in group.documents[1:]]
    for reported in (matched, with_first):
        assert sum(jaccard(texts[a], texts[b]) >= 0.7 for a, b in reported) >= 0.99 * len(reported)
    assert summary(out)["near_duplicate_documents"] == sum(group.count - 1 for group in groups)


def test_without_signatures_the_sources_give_the_same_groups(tmp_path):
    source = write_parquet(tmp_path / "a.parquet", [*families(40), None, "", "", "?", "!", "a b", "A, b"])
    signed, plain = profile(source, tmp_path / "a", near_duplicates=0.8), profile(source, tmp_path / "b")
    loose = words.WordsOptions(near_duplicates=0.5)

    found = words.duplicates(plain, None)

    assert found == words.duplicates(signed, None)
    assert [[d.excerpt for d in g.documents] for g in found.groups[-2:]] == [["", ""], ["a b", "A, b"]]
    assert words.duplicates(plain, None, loose) == words.duplicates(signed, None, loose) != found
    source.unlink()
    archived = words.duplicates(signed, None)
    assert [g.documents[0].row for g in archived.groups] == [g.documents[0].row for g in found.groups]
    assert archived.warnings == [f"{source} is gone."]
    with pytest.raises(InputError, match=r"a\.parquet is gone.*--exact"):
        words.duplicates(plain)


def test_a_page_crawled_at_many_times_is_one_cluster_in_any_memory(tmp_path):
    source = write_parquet(tmp_path / "a.parquet", [f"{PAGE[:600]} fetched at {n}" for n in range(40_000)])

    out = profile(source, tmp_path / "out", near_duplicates=0.8, memory="4M")

    assert (summary(out)["duplicate_documents"], summary(out)["near_duplicate_documents"]) == (0, 39_999)
    assert set(table(out)["cluster"]) == {1}
    assert contents(out) == contents(profile(source, tmp_path / "more", near_duplicates=0.8, shards=2))


def test_any_shards_give_the_same_bytes(tmp_path):
    texts = families(20)
    write_parquet(tmp_path / "in/a.parquet", texts[::2], row_group_size=7)
    saved(tmp_path, "in/b.jsonl", json_lines(texts[1::2]))
    options = {"near_duplicates": 0.8, "test_sets": str(saved(tmp_path, "test.txt", texts[4]))}

    check_pipeline(PIPELINE, tmp_path / "in", options, shards=(1, 4))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "copies"), [("id", 1), ("id", 200), ("URL", 200)])
def test_a_document_is_listed_with_its_id_or_url(tmp_path, form, name, copies):
    ids = [n if name == "id" else f"https://example.org/{n}" for n in range(2 * copies)]
    records = [{name: value, "text": f"some text {value}", "language": "en"} for value in ids]

    out = profile(saved(tmp_path, f"a.{form}", FORMS[form](records)), tmp_path / "out", near_duplicates=0.9)

    assert table(out)["id"] == [("https://example.org/" if "wet" in form else str(value)) for value in ids]


def test_an_odd_id_costs_no_document(tmp_path):
    records = [{"id": value, "text": "a"} for value in ("x", 2, None, {"a": 1}, "\ud800", "y" * 9000)]

    out = profile(saved(tmp_path, "a.jsonl", FORMS["jsonl"](records)), tmp_path / "out", near_duplicates=0.9)

    assert table(out)["id"] == ["x", "2", None, None, None, None]


def test_merged_profiles_find_near_duplicates_across_their_parts(tmp_path):
    sources = [saved(tmp_path, f"{day}/a.txt", f"{PAGE} {day}\n{day}") for day in "xy"]
    days = [profile(path.parent, tmp_path / f"p{n}", near_duplicates=0.8) for n, path in enumerate(sources)]

    merged = words.merge(days, tmp_path / "both")

    assert merged.figures["near_duplicate_documents"] == 1
    (group,) = words.duplicates(tmp_path / "both").groups
    assert [(d.file, d.row) for d in group.documents] == [(str(path), 1) for path in sources]


def test_the_command_lists_near_copies_unless_told_otherwise(tailrace, tmp_path):
    out = profile(saved(tmp_path, "a.txt", f"{PAGE} 10:11\n{PAGE} 10:12\n"), tmp_path / "out")

    assert json.loads(tailrace("words", "duplicates", out, "--json").stdout)["count"] == 2
    assert tailrace("words", "duplicates", out, "--exact").stdout == ""
