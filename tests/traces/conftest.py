import pytest


@pytest.fixture(autouse=True)
def no_doubt_is_accepted_beforehand(monkeypatch):
    """Other tests put the samples into partitions of any date, and accept that through the environment."""
    monkeypatch.delenv("TAILRACE_TRACES__ACCEPT", raising=False)
