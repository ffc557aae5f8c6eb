import pytest

from tailrace.words.outdated import why_outdated

ADVICE = " Name the right one with the doc_column option."


def manifest(name="a.jsonl", problem=None, figures=None, **options):
    return {
        "inputs": [{"name": name, "size": 130}],
        "options": options,
        "figures": figures or {"documents": 3, "words": 20},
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
        (manifest("a.txt", figures={"documents": 3, "words": 6}), True),
    ],
)
def test_only_an_old_profile_that_would_differ_is_outdated(old, is_outdated):
    assert bool(why_outdated(old)) == is_outdated
