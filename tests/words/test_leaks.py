import random

import pyarrow.parquet as pq
import pytest

import tailrace as api
from benchmarks.generators.words import edited, prose
from tailrace import InputError, words
from tailrace.words.finding import leaks
from tailrace.words.text.containment import Questions
from tailrace.words.text.tokenizer import tokenize
from tests.words.corpus import as_strings, profile, saved, summary, write_parquet
from tests.words.forms import FORMS

BAKER = "A baker fills 7 trays with rye rolls, and twice as many with plain ones."
BAKER += " How many trays don't stay empty?"
RIVER = "小明每天早上从家里走到河边需要二十分钟，如果骑自行车只需要五分钟，他一周可以节省多少时间？"
INSTRUCTIONS = "The following is a multiple choice question about anything. Answer with one letter only."


def found(questions, documents):
    pairs = Questions(as_strings(questions), "unicode").find(tokenize(as_strings(documents), "unicode"))
    return list(zip(*(numbers.tolist() for numbers in pairs), strict=True))


@pytest.mark.parametrize(
    "copy",
    [
        BAKER.upper(),
        BAKER.replace(". ", ".").replace(",", " ;").replace("'", "’"),
        BAKER.replace("'", "").replace(" ", "\n  "),
        BAKER.replace("7", "12").replace("baker", "cook"),
        BAKER.replace("rolls,", "rolls every morning,"),
        RIVER,
        " ".join(RIVER),
        RIVER.replace("小明", "小红").replace("二十", "三十"),
    ],
    ids=range(8),
)
def test_a_question_is_found_in_any_dress_and_at_any_offset(copy):
    pages = [f"{'x' * size}{copy}答案 The answer is 21." for size in range(5)]

    assert found([BAKER, RIVER], pages) == [(page, int("自" in copy)) for page in range(5)]


def test_planted_questions_are_found_and_no_others():
    rng = random.Random(0)
    questions = [prose(rng, rng.randrange(14, 60)) for _ in range(3000)]
    pages = [prose(rng, 300) for _ in range(1000)]
    for number, question in enumerate(questions[:300]):
        pages[number][100:100] = edited(rng, question, number % 3)
    for number, question in enumerate(questions[300:600], 300):
        pages[number][100:100] = question[: len(question) // 3]

    pairs = found(list(map(" ".join, questions)), list(map(" ".join, pages)))

    assert all(page == question < 300 for page, question in pairs)
    assert len(pairs) >= 0.98 * 300


def test_a_short_question_matches_only_a_document_that_has_nothing_else():
    short = ["What is the capital of France?", "Which of the following statements is not true?", "?"]

    assert found(short, [f"Quiz. {short[0]} {short[1]}", "what is the capital of france", "!", ""]) == [
        (1, 0)
    ]


def test_instructions_that_all_questions_share_are_no_leak():
    rng = random.Random(0)
    questions = [f"{INSTRUCTIONS} {' '.join(prose(rng, 5))}?" for _ in range(500)]

    assert found(questions, [f"{INSTRUCTIONS} What is love?", f"Try: {questions[7]} B"]) == [(1, 7)]


def test_questions_from_one_template_are_told_apart():
    template = "{} buys {} apples at the market and gives {} of them to a friend. How many apples are left?"
    questions = [
        template.format(n, a, b) for n in ("Ann", "Bo") for a in range(30, 60) for b in range(10, 30)
    ]

    pages = [f"{'x' * number} {questions[number * 99]} Think first." for number in range(12)]

    assert found(questions, pages) == [(number, number * 99) for number in range(12)]


def test_a_page_may_hold_a_whole_test_set_and_text_may_repeat_itself():
    rng = random.Random(0)
    questions = [" ".join(prose(rng, 20)) for _ in range(1500)]

    assert len(found(questions, ["\n".join(questions)])) == 1500
    assert found(["ha " * 500 + "b", "ho " * 5000], ["ha " * 50_000, "ho " * 100]) == [(0, 0)]


@pytest.mark.parametrize("tokenizer", ["unicode", "kit"])
def test_a_profile_counts_and_lists_its_leaks(tmp_path, tokenizer):
    saved(tmp_path, "sets/a.jsonl", FORMS["jsonl"]([{"question": q, "text": "x"} for q in ("Why?", BAKER)]))
    saved(tmp_path, "sets/b.txt", RIVER)
    saved(tmp_path, "sets/README.md", "About")
    source = write_parquet(tmp_path / "a.parquet", ["Why not?", f"“{BAKER}” 21", f"问题：{RIVER}"])

    out = profile(source, tmp_path / "out", test_sets=str(tmp_path / "sets"), tokenizer=tokenizer)

    listed = pq.read_table(out / "documents.parquet").to_pydict()
    assert (listed["leak_file"], listed["leak_row"]) == ([None, "a.jsonl", "b.txt"], [None, 2, 1])
    assert (summary(out)["leaked_documents"], summary(out)["test_sets"]["questions"]) == (2, 3)


def test_a_changed_test_set_is_searched_again(tmp_path):
    source = saved(tmp_path, "in/a.txt", f"Today: {BAKER}")

    def leaked(question):
        options = {"test_sets": str(saved(tmp_path, "test.txt", question))}
        result = api.run("words", "2026-03-01", input=source.parent, options=options, home=tmp_path / "home")
        return result.manifest["figures"]["leaked_documents"]

    assert (leaked(RIVER), leaked(BAKER)) == (0, 1)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.jsonl", '{"q": "a"}', "It has: 'q'. Name the right one with the test_column option"),
        ("t.jsonl", '{"question": "a"}\n{"question": 1}', "line 2: .*not text"),
        ("t.txt", "", "no question"),
    ],
)
def test_a_test_set_that_cannot_be_read_is_an_error(tmp_path, name, data, message):
    options = {"test_sets": str(saved(tmp_path, name, data)), "skip_bad_files": True}

    with pytest.raises(InputError, match=f"{name}.*{message}"):
        profile(saved(tmp_path, "a.txt", "a"), tmp_path / "out", **options)


def test_shared_finds_questions_inside_pages_in_either_order_and_in_batches(tmp_path, monkeypatch):
    saved(tmp_path, "test/a.txt", f"Unseen\n{BAKER}")
    saved(tmp_path, "test/b.txt", f"{RIVER}\n{BAKER[2:]}")
    pages = saved(tmp_path, "train.txt", f"Daily problem {BAKER} {RIVER} 21\n{'other ' * 99}\nSo: {RIVER}")
    test, train = profile(tmp_path / "test", tmp_path / "a"), profile(pages, tmp_path / "b")

    overlap = words.shared(test, train)

    assert (overlap.texts, overlap.first_documents, overlap.second_documents) == (3, 3, 2)
    assert [d.row for d in overlap.listed[0].second.documents] == [1, 3]
    assert words.shared(train, test).listed[0].first == overlap.listed[0].second
    assert words.shared(test, train, exact=True).texts == 0
    monkeypatch.setattr(leaks, "MAX_QUESTION_BYTES", 1)
    assert words.shared(test, train) == overlap
