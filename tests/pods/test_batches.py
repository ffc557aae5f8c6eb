"""What goes through a whole list gives the same result in any amount of memory."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.pods.batches.files import Scratch
from tailrace.pods.batches.sorting import possible_repeats, sums_in_order
from tailrace.sdk.work_files import WorkDamaged


@given(
    st.lists(st.lists(st.tuples(st.integers(-9, 9), st.integers(-3, 3)), max_size=9), max_size=5),
    st.integers(1, 6),
)
def test_sums_come_in_order_and_in_small_chunks(batches, most_keys):
    arrays = [np.array(batch, np.int64).reshape(-1, 2).T for batch in batches]
    expected = Counter()
    for key, amount in (pair for batch in batches for pair in batch):
        expected[key] += amount

    chunks = list(sums_in_order(lambda: arrays, most_keys))

    assert [pair for chunk in chunks for pair in zip(*chunk, strict=True)] == sorted(expected.items())
    assert all(len(keys) <= 2 * most_keys for keys, _ in chunks)


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.text("a\0", max_size=3).map("1234567".__add__) | st.just(""), max_size=6),
        min_size=1,
        max_size=3,
    )
)
def test_exactly_the_repeated_names_are_found(tmp_path, batches):
    stored = ({"name": pa.array(names, pa.string()), "line": np.zeros(len(names))} for names in batches)
    names = [name for batch in batches for name in batch]

    groups = possible_repeats(Scratch(tmp_path, 0).store(stored), ["line"], most_keys=2)

    found = sorted((position, name) for group in groups for position, name, _ in group)
    assert found == [(position, name) for position, name in enumerate(names) if names.count(name) > 1]


def test_a_damaged_work_file_is_noticed(tmp_path):
    rows = Scratch(tmp_path, 0).store([{"line": np.arange(99)}])
    rows.path.write_bytes(b"?" + rows.path.read_bytes()[1:])

    with pytest.raises(WorkDamaged):
        rows.whole()
