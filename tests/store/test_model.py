import pytest

from tests.store.machine import hold_against_the_model

LENGTHS = pytest.mark.parametrize(
    ("examples", "steps"), [(4, 20), pytest.param(14, 30, marks=pytest.mark.slow)]
)


@LENGTHS
def test_the_store_on_disk_keeps_to_the_model(examples, steps):
    hold_against_the_model(lambda home: "published", examples, steps)


@LENGTHS
def test_a_store_without_conditional_writes_keeps_to_the_model(plain_store, examples, steps):
    hold_against_the_model(plain_store, examples, steps)
