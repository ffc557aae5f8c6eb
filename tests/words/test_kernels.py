import os
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.sdk.json_values import find_values
from tailrace.words.counting.counts import BY_COUNT, BY_KEY, Counts
from tailrace.words.counting.counts_file import CountsDamaged, CountsFile, key_ranges, write_counts
from tailrace.words.counting.prefixes import split_by_prefix
from tailrace.words.counting.sorting import ResourceBudget, merge_runs, sort_counts
from tailrace.words.counting.tally import Tally
from tailrace.words.text.containment import Questions
from tailrace.words.text.lines import line_bounds
from tailrace.words.text.measures import characters_and_lines, fingerprints
from tailrace.words.text.minhash import signatures
from tailrace.words.text.strings import PADDING, Strings, phrases
from tailrace.words.text.tokenizer import tokenize
from tests.conftest import ROOT
from tests.words.corpus import AWKWARD, SEPARATORS, as_strings, counted, split, tokenized

pieces = st.one_of(
    st.sampled_from(AWKWARD),
    st.characters(codec="utf-8"),
    st.sampled_from([" ", ". ", ' "', "Word", "x" * 15, "y" * 62, "z" * 200]),
)
corpora = st.lists(st.lists(pieces, max_size=60).map("".join), max_size=6)


def listed(run):
    return [(b.keys.item(row), *b.values[row].tolist()) for b in run for row in range(len(b))]


def test_the_rule_gives_the_documented_words():
    texts = ["Don't re-use a@b.com, 3.14 -- C++", "It’s — ok…", "ΟΔΟΣ. Σ ΑΣ-Α ΑΣ.Α Α-Σ", "İ \u212a"]

    assert tokenized(texts) == [
        ["dont", "reuse", "abcom", "314", "c"],
        ["it’s", "—", "ok…"],
        ["οδος", "σ", "αςα", "ασα", "ασ"],
        ["i\u0307", "k"],
    ]
    assert len(SEPARATORS) == 29
    assert tokenized(["x".join(SEPARATORS)]) == [["x"] * 28]


@pytest.mark.parametrize("stride", [37, pytest.param(1, marks=pytest.mark.slow)])
def test_every_character_is_read_as_python_reads_it_also_beside_a_sigma(stride):
    codes = [*range(0x3100), *range(0x3100, 0xD800, stride), *range(0xE000, 0x110000, stride)]
    text = " ".join(f"{c}Σ a{c}Σ aΣ{c} aΣ{c}a" for c in map(chr, codes))

    found = tokenize(as_strings([text]), "kit").strings()

    expected = as_strings(split(text))
    assert np.array_equal(found.offsets, expected.offsets)
    assert np.array_equal(found.content, expected.content)


def test_words_are_the_same_wherever_the_window_ends():
    rng = random.Random(0)
    tails = ["".join(rng.choices(" .aΣ'\xa0", k=7)) for _ in range(400)]
    texts = [filler * size + tail for filler in "a ." for size in range(57, 67) for tail in tails]

    assert tokenized(texts) == [split(text) for text in texts]


@settings(max_examples=150)
@given(corpora)
def test_counts_and_document_frequencies_follow_the_rule(tmp_path_factory, documents):
    budget = ResourceBudget(tmp_path_factory.getbasetemp(), 1, 1)  # So little that each document spills.
    tally = Tally(budget)
    for some in (documents[:1], documents[1:3], documents[3:]):
        tally.add(tokenize(as_strings(some), "kit"))

    run = sort_counts(merge_runs(tally.finish(), BY_KEY, budget), BY_COUNT, budget)

    assert [(key.decode(), *values) for key, *values in listed(run)] == counted(documents)


keys = st.lists(st.sampled_from([b"", b"\0", b"\xff", b"a", b"abcdefg"]), max_size=5).map(b"".join)


@given(st.lists(keys, max_size=120), st.lists(keys, max_size=40))
def test_keys_are_sorted_and_merged_by_their_bytes(first, second):
    batches = [Counts.of(Strings.of(part), 1).summed() for part in (first, second)]

    both = first + second
    assert listed([batches[0].merged_with(batches[1])]) == [(k, both.count(k)) for k in sorted(set(both))]


@given(st.lists(keys, min_size=1, max_size=120), st.integers(1, 200))
def test_pieces_by_prefix_follow_each_other_and_keep_their_values(names, size):
    counts = Counts.of(Strings.of(names), np.arange(len(names)), 1)

    pieces = [Counts(*piece).summed() for piece in split_by_prefix(counts.keys, counts.values, size)]

    assert listed(pieces) == listed([counts.summed()])


@given(st.text("a\n", max_size=200))
def test_lines_are_found_as_python_finds_them(text):
    assert [
        text[start:stop] for start, stop in zip(*line_bounds(text.encode()), strict=True)
    ] == text.splitlines()


def test_fingerprints_are_murmur3():
    found = fingerprints(as_strings(["", "hello", "The quick brown fox jumps over the lazy dog"]))

    assert [found.item(row).hex() for row in range(3)] == [
        "0" * 32,
        "029bbd41b3a7d8cb191dae486a901e5b",
        "6c1b07bc7bbc4be347939ac4a93c437a",
    ]


def test_characters_and_lines_are_counted():
    characters, lines = characters_and_lines(as_strings(["", "é😀", "a\nb\n", "a\n\nb", "é\n" * 300]))

    assert (characters.tolist(), lines.tolist()) == ([0, 2, 4, 4, 600], [0, 1, 2, 3, 300])


@pytest.fixture
def counts_file(tmp_path):
    names = sorted(b"%s%d" % (b"p" * (number % 3 * 20), number) for number in range(3000))
    counts = Counts.of(Strings.of(names), np.arange(3000) ** 5)
    with (tmp_path / "run").open("wb") as file:
        write_counts([("words", counts.split(4000))], file)
    return tmp_path / "run", listed([counts])


@pytest.mark.parametrize("count", [1, 2, 7, 200])
def test_key_ranges_hold_every_key_once(counts_file, count):
    file = CountsFile(counts_file[0])

    ranges = key_ranges([file], "words", count)

    assert listed(batch for ends in ranges for batch in file.read("words", *ends)) == counts_file[1]


def test_any_damage_to_a_counts_file_is_noticed(counts_file):
    path, rng = counts_file[0], random.Random(0)
    whole = path.read_bytes()
    for at in [0, 5, *range(len(whole) - 17, len(whole)), *rng.sample(range(len(whole)), 30)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(CountsDamaged):
                list(CountsFile(path).read("words"))


def fuzz(scratch):
    rng, budget = random.Random(0), ResourceBudget(scratch, 1, 1 << 20)
    alphabet = [*(c.encode() for c in AWKWARD), b"a ", b"a" * 70, b"\xc8", b"\xf7", b"\xff", b"\x80"]
    worst = [
        [b"I" * 99],
        ["語 ".encode() * 99],
        [b"\xff"] * 99,
        ["Ⱥ".encode() * 99],
        [b"a " * 99 + b"a"],
        [b"a"] * 99,
        [b""] * 99,
    ]
    for documents in [
        *worst,
        *([b"".join(rng.choices(alphabet, k=k)) for k in (1, 30, 3)] for _ in range(300)),
    ]:
        strings, tally = Strings.of(documents), Tally(budget)
        characters_and_lines(strings), fingerprints(strings)
        (
            line_bounds(b"".join(documents)),
            list(split_by_prefix(strings, np.ones((len(strings), 2), np.int64), 9)),
        )
        strings.joined(np.arange(len(strings)), np.array([0, len(strings)]))
        text = bytes(rng.choices(b'{}[]",\\ 1\n', k=rng.randrange(20)))
        find_values(text)
        for tokenizer in ("kit", "unicode", "turkish"):
            found = tokenize(strings, tokenizer)
            signatures(found)
            Questions(Strings.concat([strings, strings]), "unicode").find(found)
            for words in (found, phrases(Strings.repeated(b"g", len(strings)), found, 2)):
                assert (words.stops + PADDING <= len(words.data)).all()  # Wide loads are not checked.
                tally.add(words)
        assert listed(merge_runs([*tally.finish(), [Counts.of(Strings.of([b"a"]), 1, 1)]], BY_KEY, budget))


@pytest.mark.slow
def test_kernels_stay_in_bounds_on_any_bytes(tmp_path):
    code = f"from tests.words.test_kernels import *; import pathlib; fuzz(pathlib.Path({str(tmp_path)!r}))"
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}

    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | checked, cwd=ROOT, capture_output=True
    )

    assert result.returncode == 0, result.stderr.decode()


def test_a_tally_that_reuses_a_table_has_none_of_its_counts(tmp_path):
    spare_tables, tables_used = [], []
    for prefix in "ab":
        tally = Tally(ResourceBudget(tmp_path, 1, 1 << 30), spare_tables)
        tally.add(tokenize(Strings.of([" ".join(f"{prefix}{n}" for n in range(50_000)).encode()]), "kit"))
        (run,) = tally.finish()
        tables_used += spare_tables

        assert Counts.concat(list(run)).values.tolist() == [[1, 1]] * 50_000
    assert tables_used[0] is tables_used[1]
