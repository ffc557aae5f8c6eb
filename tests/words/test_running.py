import json
import subprocess
import sys

import pytest

import tailrace as api
from benchmarks.generators.words import write_chat_sample, write_sample
from tailrace import words
from tailrace.runner.publish import Held
from tailrace.sdk.report.page import write_report
from tailrace.sdk.testing import check_pipeline
from tailrace.words.pipeline import PIPELINE
from tailrace.words.profiles.drift import check_drift
from tests.reports import body_of, drawn_charts
from tests.words.corpus import contents, profile, random_documents, rows, summary, write_parquet

DAY = "2026-03-01"
SAMPLE_OPTIONS = {"group_column": "language", "ngrams": 3, "top_ngrams": 1000}


def stages(result):
    return {stage["name"]: stage for stage in result.manifest["stages"]}


def test_the_samples_come_from_the_generator(samples, tmp_path):
    write_sample(tmp_path, 3)

    made, kept = (profile(f, tmp_path / n) for n, f in (("a", tmp_path), ("b", samples / "words/day-3")))

    assert rows(made, "fingerprints") == rows(kept, "fingerprints")
    write_chat_sample(tmp_path)
    assert (tmp_path / "chats.json").read_text() == (samples / "words/chats/chats.json").read_text()


def test_any_shards_and_any_resume_give_the_same_bytes(tmp_path):
    write_parquet(tmp_path / "a.parquet", random_documents(60), {"g": ["x", "y"] * 30}, row_group_size=20)
    (tmp_path / "b.jsonl").write_text('{"contents": "a b", "g": "x"}\nbad\n' * 9)

    check_pipeline(
        PIPELINE,
        tmp_path,
        {"ngrams": 2, "group_column": "g", "skip_bad_records": True, "accept": ["lost-rows"]},
        shards=(1, 3),
    )


def test_a_sharded_run_equals_the_direct_command(samples, tmp_path):
    source = samples / "words/day-1"

    result = api.run("words", DAY, input=source, options={"shards": 3}, home=tmp_path)

    assert [stage["shards"] for stage in stages(result).values()] == [3, 3, 1]
    assert contents(result.path) == contents(profile(source, tmp_path / "direct", **SAMPLE_OPTIONS))
    assert result.manifest["set_aside"] == {"null_documents": summary(result.path)["null_documents"]}


def test_drift_is_checked_against_the_latest_earlier_day_and_is_no_part_of_the_dataset(samples, tmp_path):
    def run(day, sample, **options):
        source = samples / f"words/day-{sample}"
        return api.run("words", f"2026-03-0{day}", input=source, options=options, home=tmp_path)

    run(1, 1)
    earlier = run(2, 2, max_drift=0.05).path

    with pytest.raises(Held, match=r"drift is 0\.07.*0\.05"):
        run(5, 3, max_drift=0.05)
    relaxed = run(5, 3, max_drift=0.1)
    alone = profile(samples / "words/day-3", tmp_path / "alone", **SAMPLE_OPTIONS)
    assert (relaxed.recomputed, contents(relaxed.path)) == (False, contents(alone))
    verdict = check_drift(words.WordsOptions(), relaxed.path, ("2026-03-02", earlier))
    assert "flood" in [row[0] for table in verdict.tables if table.title == "New" for row in table.rows]
    assert words.top(tmp_path / "published/words/2026-03-05", 1)[0].word == "the"


def test_the_report_has_its_charts_and_text_stays_text(tmp_path):
    source = write_parquet(tmp_path / "a.parquet", ["a\x1b b\uffff " + "x" * 9000], {"g": ["<script>'\0"]})
    result = words.profile(source, tmp_path / "out", words.WordsOptions(ngrams=2, group_column="g"))

    assert write_report(tmp_path / "report.html", PIPELINE, result) == []

    page = body_of(tmp_path / "report.html")
    assert "&lt;script&gt;" in page
    assert "x" * 81 not in page
    drawn = drawn_charts(tmp_path / "report.html")
    assert {"Top words", "Rank and frequency", "Document length in words", "Documents by g"} <= drawn.keys()


@pytest.mark.slow
def test_the_commands_work_together(tailrace, tmp_path):
    a, b = tmp_path / "it's é", tmp_path / "b"
    (tmp_path / "a.jsonl").write_text('{"text": "River river \\u001b[31m"}\n')
    (tmp_path / "b.txt").write_text("river flood\n")
    profile(tmp_path / "b.txt", b)

    assert (
        "words: 3\n"
        in tailrace("words", "profile", tmp_path / "*.jsonl", "-o", a, "--doc-column", "text").stdout
    )
    assert "documents: 2\n" in tailrace("words", "merge", a, b, "-o", b).stdout
    assert [line.split() for line in tailrace("words", "top", b, "-n", "2").stdout.splitlines()[1:]] == [
        ["river", "3", "2", "1"],
        ["31m", "1", "1", "2"],
    ]
    found = json.loads(tailrace("words", "lookup", b, "Flood!", "--json").stdout)
    assert found == {"word": "flood", "count": 1, "documents": 1, "rank": 3}
    assert "new words: 1" in tailrace("words", "compare", a, b, "--max-drift", "0.01", status=1).stdout
    refusal = tailrace("words", "profile", tmp_path / "a.jsonl", "-o", a, "--doc-column", "body", status=2)
    assert "no field 'body'. It has: 'text'" in refusal.stderr


def test_the_pipeline_and_the_commands_import_nothing_heavy():
    code = "import sys, tailrace.words.cli; print({'numpy', 'numba', 'pyarrow'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
