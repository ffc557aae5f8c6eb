import gettext
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker

from tailrace import words
from tests.words.corpus import AWKWARD, profile, rows, saved, tokenized


def by_icu(text):
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("İ", "i").lower()
    segments = WordBreaker(unicodedata.normalize("NFC", text), "")
    return [segment for segment in segments if any(map(str.isalnum, segment))]


def assert_as_icu(texts):
    for text, found in zip(texts, tokenized(texts, "unicode"), strict=True):
        assert found == by_icu(text), ascii(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't re-use a@b.com, 3.14 -- C++ 314", "don't re use a b.com 3.14 c 314"),
        ("It’s ‘quoted’ — ok… 1,000.5 snake_case __ ΟΔΟΣ.", "it's quoted ok 1,000.5 snake_case οδος"),
        ("Cafe\u0301 café İki I\u0307ki پانی، دریا", "café café iki iki پانی دریا"),
        ("我们打开文件。日本語のテキスト😀", "我们 打开 文件 日本語 の テキスト"),
        ("แม่น้ำท่วมเมือง", "แม่น้ำ ท่วม เมือง"),
    ],
)
def test_words_are_normalised_and_split_in_every_script(text, expected):
    assert tokenized([text, "", text], "unicode") == [expected.split(), [], expected.split()]


def test_turkish_has_a_dotless_i():
    text = "Irmak ırmak İki I\u0307ki ILIK😀 " * 9

    assert tokenized([text, "I"], "turkish") == [["ırmak", "ırmak", "iki", "iki", "ılık"] * 9, ["ı"]]


@pytest.mark.parametrize(
    "language",
    ["zh_CN", "ja", "ko", "th", "km", "lo", "my", "hi", "ar", "he", "el", "ru", "tr", "vi", "de", "fr"],
)
def test_real_translations_are_split_as_icu_splits_them(language):
    catalogs = sorted(Path("/usr/share/locale", language, "LC_MESSAGES").glob("*.mo"))
    if not catalogs:
        pytest.skip(f"this system has no translated messages for {language}")
    texts = []
    for path in catalogs[:6]:
        with path.open("rb") as file:
            texts += list(gettext.GNUTranslations(file)._catalog.values())[:300]

    assert_as_icu(texts)


@pytest.mark.parametrize("stride", [23, pytest.param(1, marks=pytest.mark.slow)])
def test_every_character_is_read_as_icu_reads_it(stride):
    codes = [*range(0x180), *range(0x180, 0x20000, stride)]
    # Python's tables are older than ICU's, and a mark after a space is no word.
    known = [c for c in map(chr, codes) if unicodedata.category(c) not in ("Cn", "Cs") and c not in "ﾞﾟ"]

    assert_as_icu([f"{c}a a{c}a 1{c}1 a.{c} {c}'{c} _{c}" for c in known])


def test_words_are_the_same_wherever_the_window_ends():
    rng = random.Random(0)
    tails = ["".join(rng.choices(" .,:;'_aé1語", k=7)) for _ in range(200)]

    assert_as_icu([filler * size + tail for filler in "a 1_" for size in range(57, 67) for tail in tails])


@settings(max_examples=200)
@given(st.lists(st.text([*AWKWARD, *'é\u0301,;"אกー한\u200d'], max_size=80), max_size=4))
def test_awkward_text_is_split_as_icu_splits_it(texts):
    assert_as_icu(texts)


def test_a_word_does_not_depend_on_what_was_split_before():
    code = (
        "from tests.words.corpus import *; print(ascii(tokenized(['ーーあー', '語', 'ーーあー'], 'unicode')))"
    )

    first, _, last = eval(subprocess.check_output([sys.executable, "-c", code], text=True))

    assert first == last == by_icu("ーーあー")


def test_the_default_finds_words_in_chinese_and_under_either_apostrophe(tmp_path):
    lines = ["我们" * 200 + "打开文件。", "没有错误。", "Don’t", "don't pay 3.14", "314"]
    out = profile(saved(tmp_path, "a.txt", "\n".join(lines)), tmp_path / "out")

    assert [(w.word, w.count) for w in words.lookup(out, ["don't", "3.14"])] == [("don't", 2), ("3.14", 1)]
    (found,) = words.find(out, "文件").documents
    assert (found.row, found.excerpt[-5:]) == (1, "打开文件。")


def test_the_kits_files_imply_the_kits_words(tmp_path):
    out = profile(saved(tmp_path, "a.txt", "3.14"), tmp_path / "out", kit_output=True)

    assert rows(out) == [("314", 1, 1)]


def test_an_unspaced_phrase_is_found_however_its_neighbours_change_its_words(tmp_path):
    lines = ["河水", "今天河水上涨了"]
    out = profile(saved(tmp_path, "a.txt", "\n".join(lines)), tmp_path / "out")

    assert [document.row for document in words.find(out, "天河水上").documents] == [2]
