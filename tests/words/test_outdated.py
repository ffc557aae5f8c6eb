import pytest

from tailrace.words.outdated import why_outdated

ADVICE = " Name the right one with the doc_column option."


def manifest(name="a.jsonl", problem=None, **options):
    return {
        "inputs": [{"name": name, "path": name, "size": 130}],
        "options": options,
        "details": {"bad_files": [{"name": name, "problem": problem}] if problem else []},
    }


@pytest.mark.parametrize(
    ("old", "is_outdated"),
    [
        (manifest(), False),
        (manifest("a.txt"), False),
        (manifest(group_column="language"), False),
        (manifest(problem="line 9: not valid UTF-8."), False),
        (manifest(problem="no field 'contents'. It has: 'body'." + ADVICE), False),
        (manifest(problem="no field 'contents'. It has: 'id', 'text'." + ADVICE), True),
        (manifest(problem="no column 'messages.content'. It has: 'messages'." + ADVICE), True),
        (manifest(problem="line 1: expected one JSON object, not '['. To convert a JSON array: jq"), True),
        (manifest("a.txt", group_column="language"), True),
        (manifest("pointer.txt"), True),
    ],
)
def test_only_an_old_profile_that_would_differ_is_outdated(tmp_path, old, is_outdated):
    (tmp_path / "a.txt").write_text("Plain words.")
    (tmp_path / "pointer.txt").write_text("version https://git-lfs.github.com/spec/v1\n")

    assert bool(why_outdated(old | {"home": tmp_path})) == is_outdated
