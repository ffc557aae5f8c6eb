import numpy as np
import pytest

from tailrace.sdk.arrow import number_after


@pytest.mark.parametrize("seed", range(20))
def test_keys_are_numbered_in_order_of_appearance_however_they_are_batched(seed):
    random = np.random.default_rng(seed)
    pool = random.integers(-(2**63), 2**63, random.choice([1, 7, 3000])) >> random.choice([0, 32, 54])
    known, expected = np.zeros(0, np.int64), {}
    for size in random.choice([0, 1, 50, 5000], 8):
        keys = random.choice(pool, size)

        known, rows = number_after(known, keys)

        assert rows.tolist() == [expected.setdefault(key, len(expected)) for key in keys.tolist()]
        assert known.tolist() == list(expected)
