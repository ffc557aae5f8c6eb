"""Finding JSON values without parsing them."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.sdk.json_values import END_OF_DATA, find_values

text = st.text('a"\\\n{}[], é', max_size=5)
values = st.recursive(
    st.none() | st.integers() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=6,
)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.lists(values, max_size=4), st.sampled_from([",", "\n", " ,\r\n"]), st.sampled_from([None, 1]))
def test_every_start_of_a_stream_gives_its_complete_values(records, gap, indent):
    data = "".join(json.dumps(record, indent=indent, ensure_ascii=False) + gap for record in records).encode()

    for size in range(len(data) + 1):
        found = find_values(data[:size])
        assert found.stop == END_OF_DATA
        assert [json.loads(data[start:end]) for start, end in found.bounds] == records[: len(found.bounds)]
    assert len(found.bounds) == len(records)
