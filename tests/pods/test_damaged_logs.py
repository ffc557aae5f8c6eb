"""The readers of job logs that are no tables, on damaged and on oversized files."""

import gzip
import json
import random
import re

import pytest

from tailrace import TailraceError
from tailrace.pods.readers import json_lists
from tailrace.pods.readers.opening import open_list
from tailrace.pods.readers.slurm import nodes
from tailrace.sdk.errors import InputError
from tests.pods.test_slurm_clusters import SWF

JOB = {
    "job_id": 7,
    "state": {"current": ["COMPLETED"]},
    "array": {"job_id": 6, "task_id": {"set": True, "number": 1}},
    "time": {"submission": 1767607200, "start": 1767607260, "end": 1767607320, "elapsed": 60},
    "tres": {"allocated": [{"type": "cpu", "count": 8}, {"type": "gres", "name": "gpu", "count": 2}]},
}
SACCT_JSON = json.dumps({"jobs": [JOB, JOB | {"job_id": 8}]})
ODD = ["", "0", "-1", "1e400", "nan", "inf", "9" * 5000, "1.5", "null", "[]", "{}", '"é"', "\n", "\0", ";"]


def count_rows(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = open_list(path, [], None).table
    return sum(len(rows.lines()) for rows in table.batches(table.columns))


@pytest.mark.parametrize(("text", "jobs"), [(SWF, 4), (SACCT_JSON, 2)], ids=["swf", "json"])
def test_a_damaged_value_gives_every_job_or_one_of_our_errors(tmp_path, text, jobs):
    rng, values, outcomes = random.Random(0), list(re.finditer(r"-?\d+", text)), set()
    for _ in range(200):
        value = rng.choice(values)
        odd = rng.choice(ODD[:-1] if text[value.start() - 1] == "\n" else ODD)  # There, ; starts a comment.
        try:
            outcomes.add(count_rows(tmp_path / "jobs", text[: value.start()] + odd + text[value.end() :]))
        except TailraceError:
            outcomes.add("refused")

    assert outcomes == {jobs, "refused"}


def test_json_that_is_cut_short_anywhere_is_refused(tmp_path):
    for end in range(len('{"jobs": ['), len(SACCT_JSON), 7):
        with pytest.raises(InputError, match="cut short"):
            count_rows(tmp_path / "jobs.json", SACCT_JSON[:end])


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 9: longer than 16.* MiB, the limit"):
        count_rows(tmp_path / "jobs.swf.gz", gzip.compress(SWF.encode() + b"1 " * (9 << 20), 1))


def test_the_limit_on_json_is_for_each_job(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lists, "MAX_JOB_BYTES", 1 << 18)
    jobs = [JOB] * 2000
    assert count_rows(tmp_path / "jobs.json", json.dumps({"jobs": jobs})) == len(jobs)

    with pytest.raises(InputError, match=r"job 2: longer than 256.* KiB, the limit for a job"):
        count_rows(tmp_path / "jobs.json", json.dumps({"jobs": [JOB, JOB | {"steps": jobs}]}))


@pytest.mark.parametrize("size", [1, 7, 300])
def test_json_gives_the_same_jobs_wherever_its_blocks_end(tmp_path, monkeypatch, size):
    monkeypatch.setattr(json_lists, "BLOCK_BYTES", size)
    named = {"meta": {"note": '"jobs": ['}, "jobs": [JOB | {"name": 'a]}"\\'}], "errors": []}
    outputs = [SACCT_JSON, '{"jobs": []}', json.dumps(named, indent=2)]

    assert count_rows(tmp_path / "jobs.json", "\n".join(outputs)) == 3


@pytest.mark.parametrize(
    "text",
    [
        SACCT_JSON + json.dumps(JOB),
        SACCT_JSON + "sacct: error: lost the connection",
        SACCT_JSON + '{"meta": {',
        SACCT_JSON[:-1] + ", " + SACCT_JSON[1:],
        SACCT_JSON.replace("}]}}, {", "}]}}], {"),
        f'{{"result": {SACCT_JSON}}}',
    ],
    ids=range(6),
)
def test_json_with_more_than_lists_of_jobs_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"jobs\.json, job \d: not valid JSON"):
        count_rows(tmp_path / "jobs.json", text)


@pytest.mark.parametrize(
    ("start", "repeated", "message"),
    [
        ("JobID|JobName|AllocTRES\n1|", "a" * (4 << 20) + "\n", "line 2: a row of several lines is longer"),
        ("NODELIST|CPUS\n", "a" * (4 << 20), r"line 2: longer than 16.* MiB"),
        ("NODELIST|CPUS\n", "a|\n", "line 6: it lists over 4 nodes"),
        ("", "NodeName=a\n", "line 5: it lists over 4 nodes"),
    ],
    ids=range(4),
)
def test_slurms_text_past_a_limit_is_refused(tmp_path, monkeypatch, start, repeated, message):
    monkeypatch.setattr(nodes, "MAX_NODES", 4)

    with pytest.raises(InputError, match=message):
        count_rows(tmp_path / "export.txt", start + repeated * 5)
