import json
import math
import os
from functools import partial

import pytest

from tailrace import InputError, UsageError, words
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.words.profiles import writing
from tailrace.words.profiles.drift import check_drift
from tests.words.corpus import (
    contents,
    counted,
    kit_profile,
    phrases,
    random_documents,
    rows,
    saved,
    summary,
    write_parquet,
)

DAYS = [random_documents(300, seed) for seed in range(3)]


def profile_of(tmp_path, name, documents, **options):
    groups = {"source": [f"s{number % 3}" if number % 5 else None for number in range(len(documents))]}
    return kit_profile(
        write_parquet(tmp_path / f"in/{name}.parquet", documents, groups), tmp_path / name, **options
    )


@pytest.mark.parametrize("memory", ["1G", "100K"])
def test_merged_days_equal_the_profile_of_all_their_text(tmp_path, memory):
    days = [profile_of(tmp_path, f"day-{n}", day, group_column="source") for n, day in enumerate(DAYS)]

    words.merge(days[:2], tmp_path / "month", words.WordsOptions(memory=memory))
    words.merge([tmp_path / "month", days[2]], tmp_path / "month", words.WordsOptions(memory=memory))

    assert contents(tmp_path / "month") == contents(
        kit_profile(tmp_path / "in", tmp_path / "all", group_column="source")
    )


def test_merged_phrases_keep_within_the_stated_bounds(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "RARER_NGRAMS_KEPT", 3)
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
    (rich / "summary.json").write_text(json.dumps(summary(rich) | {"format_version": 4}))
    with pytest.raises(InputError, match="format version 4 is newer"):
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


def rewrite_summary(folder, **changes):
    (folder / "summary.json").write_text(json.dumps(summary(folder) | changes))


def test_profiles_made_under_other_rules_are_not_taken_as_alike(tmp_path):
    old, new = (profile_of(tmp_path, name, [name], tokenizer="unicode") for name in "ab")
    rewrite_summary(old, unicode_version="ICU 60")

    for use in (words.compare, lambda *both: words.merge(both, tmp_path / "out")):
        with pytest.raises(DoubtfulResult, match=r"ICU 60, ICU .*unicode-versions"):
            use(old, new)
    assert len(words.compare(old, new, options=words.WordsOptions(accept=["unicode-versions"])).warnings) == 1
    rewrite_summary(old, tokenizer_version=1)
    for use in (words.compare, lambda *both: words.merge(both, tmp_path / "out")):
        with pytest.raises(InputError, match="unicode tokenizer of version 1"):
            use(old, new)


def test_a_merge_that_is_retried_adds_no_day_twice(tmp_path):
    first, second = (profile_of(tmp_path, name, ["the same"]) for name in "ab")
    words.merge([first, second], week := tmp_path / "week")
    once = contents(week)

    retried = words.merge([second, week], week)
    os.utime(tmp_path / "in/b.parquet", (1, 1))  # As if it had been downloaded and profiled again.
    words.merge([week, profile_of(tmp_path, "b", ["the same"])], week)

    assert (summary(week)["documents"], contents(week)) == (2, once)
    assert retried.warnings == [f"{second} is in {week} already, and is not added twice."]
    larger = kit_profile([tmp_path / "in/a.parquet", saved(tmp_path, "late.txt", "x")], tmp_path / "larger")
    with pytest.raises(DoubtfulResult, match=r"counted twice: 1, such as .*a\.parquet"):
        words.merge([week, larger], week)


def test_drift_is_given_for_each_group_and_one_that_vanishes_shows(tailrace, tmp_path):
    def day(name, texts, groups):
        source = write_parquet(tmp_path / f"{name}.parquet", texts, {"g": groups})
        return kit_profile(source, tmp_path / name, group_column="g")

    before = day("a", ["x y", "p q", "gone", "n"], ["same", "shifted", "lost", None])
    after = day("b", ["x y", "y x", "p r", "n"], ["same", "same", "shifted", None])

    assert words.compare(before, after).groups == [
        words.GroupDrift("lost", 1, 1, 0),
        words.GroupDrift("shifted", 0.5, 1, 1),
        words.GroupDrift("same", 0, 1, 2),
        words.GroupDrift(None, 0, 1, 1),
    ]
    assert "vanished" in tailrace("words", "compare", before, after).stdout
    verdict = check_drift(words.WordsOptions(), after, ("Monday", before))
    assert (verdict.figures["lost_groups"], verdict.message[-28:]) == (1, " Groups that vanished: lost.")
