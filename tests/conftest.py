import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
REFERENCE_DATA = ROOT.parent / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may look for cloud credentials on the network, or use a developer's own workspace.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for name in [name for name in os.environ if name.startswith(("TAILRACE_", "AIRFLOW_"))]:
    del os.environ[name]
# The samples' spans are of three fixed days, and tests publish them under any date.
os.environ["TAILRACE_TRACES__ACCEPT"] = "outside-period"

# A shell starts background jobs with SIGINT ignored, and the programs that tests interrupt would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of ids: gzip stamps them with the time, and the workers must collect the same ids."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def reference_data():
    """Third-party inputs with expected results. Not ours to ship, they lie beside the checkout."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the third-party reference data (../shared/data) is not beside this checkout")
    return REFERENCE_DATA


@pytest.fixture(scope="session")
def samples():
    return ROOT / "include" / "samples"


@pytest.fixture(scope="session")
def tailrace():
    """Run the real command, and fail the test unless it exits with `status`."""

    def run(*arguments, status=0, env=None, **options):
        command = [sys.executable, "-m", "tailrace", *map(str, arguments)]
        options.setdefault("text", True)
        result = subprocess.run(command, capture_output=True, env=os.environ | (env or {}), **options)
        assert result.returncode == status, result.stderr
        return result

    return run
