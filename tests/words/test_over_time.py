import json
import math
from functools import partial

import pytest

from tailrace import InputError, UsageError, words
from tests.words.corpus import (
    contents,
    counted,
    phrases,
    profile,
    random_documents,
    rows,
    summary,
    write_parquet,
)

DAYS = [random_documents(300, seed) for seed in range(3)]


def profile_of(tmp_path, name, documents, **options):
    groups = {"source": [f"s{number % 3}" if number % 5 else None for number in range(len(documents))]}
    return profile(
        write_parquet(tmp_path / f"in/{name}.parquet", documents, groups), tmp_path / name, **options
    )


@pytest.mark.parametrize("memory", ["1G", "100K"])
def test_merged_days_equal_the_profile_of_all_their_text(tmp_path, memory):
    days = [profile_of(tmp_path, f"day-{n}", day, group_column="source") for n, day in enumerate(DAYS)]

    words.merge(days[:2], tmp_path / "month", words.WordsOptions(memory=memory))
    words.merge([tmp_path / "month", days[2]], tmp_path / "month", words.WordsOptions(memory=memory))

    assert contents(tmp_path / "month") == contents(
        profile(tmp_path / "in", tmp_path / "all", group_column="source")
    )


def test_merged_phrases_keep_within_the_stated_bounds(tmp_path):
    days = [profile_of(tmp_path, f"day-{n}", day, ngrams=2, top_ngrams=15) for n, day in enumerate(DAYS)]
    words.merge(days[:2], tmp_path / "two", words.WordsOptions(top_ngrams=15))

    result = words.merge([tmp_path / "two", days[2]], tmp_path / "three", words.WordsOptions(top_ngrams=15))

    bounds = summary(tmp_path / "three")["ngrams"]
    listed = {phrase: count for phrase, count, _ in rows(tmp_path / "three", "ngrams")}
    true = {p: count for p, count, _ in counted([t for day in DAYS for t in day], partial(phrases, size=2))}
    missed = [true[phrase] - count for phrase, count in listed.items()]
    assert min(missed) >= 0
    assert 0 < max(missed) <= bounds["max_undercount"]
    assert max(count for phrase, count in true.items() if phrase not in listed) <= bounds["max_unlisted"]
    assert f"up to {bounds['max_undercount']} too low" in result.warnings[0]


def test_what_cannot_be_merged_is_refused_or_said(tmp_path):
    plain, rich = (
        profile_of(tmp_path, "a", ["x y"]),
        profile_of(tmp_path, "b", ["x y"], ngrams=2, group_column="source"),
    )
    other, out = profile_of(tmp_path, "c", ["x"], tokenizer="unicode"), tmp_path / "out"

    assert [warning.split(":")[0] for warning in words.merge([rich, plain], out).warnings] == [
        "phrases are left out",
        "groups are left out",
    ]
    with pytest.raises(InputError, match="made with the unicode tokenizer"):
        words.merge([plain, other], out)
    with pytest.raises(UsageError, match="named twice"):
        words.merge([plain, plain / "words.parquet"], out)
    with pytest.raises(InputError, match="not a profile"):
        words.merge([plain, tmp_path / "in"], out)
    (plain / "words.parquet").write_bytes((plain / "lengths.parquet").read_bytes())
    with pytest.raises(InputError, match="not a profile's table"):
        words.merge([rich, plain], out)
    (rich / "summary.json").write_text(json.dumps(summary(rich) | {"format_version": 3}))
    with pytest.raises(InputError, match="format version 3 is newer"):
        words.top(rich)


def test_the_divergence_equals_its_definition_for_any_memory(tmp_path):
    folders = [profile_of(tmp_path, f"day-{n}", DAYS[n]) for n in (0, 1)]
    before, after = ({word: count for word, count, _ in counted(DAYS[n])} for n in (0, 1))
    p, q = ({w: n / total for w, n in c.items()} for c in (before, after) for total in [sum(c.values())])

    found = words.compare(*folders)

    halves = [
        x * math.log2(2 * x / (x + b.get(word, 0))) for a, b in ((p, q), (q, p)) for word, x in a.items()
    ]
    assert found.divergence == pytest.approx(sum(halves) / 2, rel=1e-9)
    assert (found.new_words, found.lost_words) == (len(after.keys() - before), len(before.keys() - after))
    assert [change.word for change in found.new] == [word for word in after if word not in before][:20]
    assert [change.word for change in found.lost] == [word for word in before if word not in after][:20]
    assert words.compare(*folders, options=words.WordsOptions(memory="50K", threads=3)) == found


def test_shifted_words_are_ranked_by_evidence_and_not_by_ratio(tmp_path):
    before = profile_of(tmp_path, "a", ["a b c d e f g h i j " * 900 + "flood " * 100 + "rare gone"])
    after = profile_of(tmp_path, "b", ["a b c d e f g h i j " * 900 + "flood " * 300 + "rare " * 6])

    first = words.compare(before, after, 1).shifted[0]

    log_odds = math.log(300.5 / 9006.5) - math.log(100.5 / 9002.5)
    z = log_odds / math.sqrt(1 / 300.5 + 1 / 9006.5 + 1 / 100.5 + 1 / 9002.5)
    assert first == words.Change("flood", 100, 300, pytest.approx(log_odds), pytest.approx(z))


@pytest.mark.parametrize(
    ("a", "b", "expected"), [("x y", "y x y x", 0), ("x", "y", 1), ("x", "", 1), ("", "", 0)]
)
def test_the_divergence_runs_from_zero_to_one(tmp_path, a, b, expected):
    assert (
        words.compare(profile_of(tmp_path, "a", [a]), profile_of(tmp_path, "b", [b])).divergence == expected
    )
