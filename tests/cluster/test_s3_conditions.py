"""Conditional writes: on real stores, and on those that the proxy makes refuse, ignore or fail them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace.sdk.errors import InputError, TransientError, explain
from tailrace.sdk.storage import conditional
from tailrace.sdk.storage.atomic import NoConditionalWrites, update_file, write_bytes
from tailrace.sdk.storage.locations import locate
from tailrace.sdk.storage.probe import probe_store
from tests.cluster.lake import on_each_store


def append(file, letter, **options):
    return update_file(file, lambda old: (old or b"") + letter, **options)


def refuse_conditions(status, code):
    return lambda request: request.is_conditional_write and (status, code)


#: What the proxy does to play each kind of store that lacks conditional writes.
LACKING = {
    "ignores both": ("ignored_headers", ("If-Match", "If-None-Match")),
    "ignores If-Match": ("ignored_headers", ("If-Match",)),
    "ignores If-None-Match": ("ignored_headers", ("If-None-Match",)),
    "answers 501": ("refusal", refuse_conditions(501, "NotImplemented")),
    "answers 400": ("refusal", refuse_conditions(400, "InvalidArgument")),
    "always answers 412": ("refusal", refuse_conditions(412, "PreconditionFailed")),
}


@on_each_store
def test_writers_at_once_lose_no_update(lake):
    start = threading.Barrier(6)

    def write(letter):
        start.wait()
        for _ in range(3):
            append(lake.root / "letters", letter)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, [bytes([letter]) for letter in b"abcdef"]))

    assert bytes(sorted((lake.root / "letters").read_bytes())) == b"aaabbbcccdddeeefff"
    assert lake.keys() == {"letters"}


@on_each_store
@pytest.mark.parametrize("size", [0, 1, 8 << 20], ids=["empty", "small", "large"])
def test_a_writer_that_comes_second_starts_again(lake, size):
    file, seen = lake.root / "file", []

    def change(old):
        seen.append(old)
        if old is None:
            write_bytes(file, b"rival")
        return bytes(size)

    update_file(file, change)

    assert seen == [None, b"rival"]
    assert file.stat().st_size == size


@on_each_store
def test_a_change_whose_answer_is_lost_is_made_once(lake, s3, monkeypatch):
    file, unlucky = lake.root / "letters", [True]
    append(file, b"a")

    def lose_the_answer(request):
        if request.is_conditional_write and unlucky and unlucky.pop():
            append(file, b"c")  # Another writer even builds on the change before its writer hears of it.
            return 500
        return None

    monkeypatch.setattr(s3, "fault", lose_the_answer)

    assert append(file, b"b") == b"ab"
    assert file.read_bytes() == b"abc"


@pytest.mark.parametrize("answer", [(409, "ConditionalRequestConflict"), (500, "InternalError")])
@pytest.mark.parametrize("key", ["letters$", "trial"])
def test_a_conflict_or_a_server_error_is_tried_again(lake, s3, monkeypatch, answer, key):
    answers = [answer] * 2
    monkeypatch.setattr(s3, "refusal", lambda r: r.matches("PUT", key) and answers and answers.pop())
    # botocore would repeat the request itself after a 500.
    file = type(lake.root)(f"{lake.root}letters", config_kwargs={"retries": {"total_max_attempts": 1}})

    assert append(file, b"a") == file.read_bytes() == b"a"
    assert not answers


def test_endless_conflicts_are_a_passing_fault(lake, s3, monkeypatch):
    append(lake.root / "letters", b"a")
    monkeypatch.setattr(s3, "refusal", refuse_conditions(412, "PreconditionFailed"))
    monkeypatch.setattr(conditional, "_ATTEMPTS", 3)

    with pytest.raises(TransientError, match="letters: other writers kept changing it"):
        append(lake.root / "letters", b"b")


def test_a_bad_request_is_not_blamed_on_other_writers(lake, s3, monkeypatch):
    monkeypatch.setattr(s3, "refusal", lambda r: r.matches("PUT", "letters$") and (400, "InvalidRequest"))

    with s3.recording() as requests, pytest.raises(OSError) as error:
        append(lake.root / "letters", b"a")

    assert explain(error.value) == f"s3://{lake.bucket}/letters: the store answered 400 InvalidRequest."
    assert sum(bool(request.matches("PUT", "letters$")) for request in requests) == 1


@pytest.mark.parametrize("kind", LACKING)
def test_a_store_without_conditions_is_refused_by_name_or_written_plainly(lake, s3, monkeypatch, kind):
    file = lake.root / "letters"
    write_bytes(file, b"a")
    monkeypatch.setattr(s3, *LACKING[kind])

    with pytest.raises(
        NoConditionalWrites, match=f"^s3://{lake.bucket}/letters: .* lacks conditional writes"
    ):
        append(file, b"b")

    assert append(file, b"c", required=False) == file.read_bytes() == b"ac"
    assert probe_store(lake.root / "state") == ["conditional writes"]
    assert lake.keys() == {"letters"}


@on_each_store
def test_the_probe_finds_nothing_lacking_and_leaves_nothing(lake):
    assert probe_store(lake.root / "state") == []
    assert lake.keys() == set()


def test_the_probe_raises_where_it_cannot_write(lake, s3, monkeypatch):
    with pytest.raises(InputError, match="no such bucket"):
        probe_store(locate("s3://misspelt/state"))

    monkeypatch.setattr(s3, "refusal", lambda request: request.method == "PUT" and (403, "AccessDenied"))
    with pytest.raises(PermissionError, match="refused access"):
        probe_store(lake.root / "state")
