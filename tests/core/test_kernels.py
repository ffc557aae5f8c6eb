"""The cache of compiled kernels. These tests also fail if numba changes a name in `numba_compat.py`."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from tailrace.sdk.compiler.compiling import NOTICE

USE = """
import json, sys
from part.outer import answer
from tailrace.sdk.compiler.compiling import seconds_compiling
value = answer(*map(json.loads, sys.argv[1:]))
assert seconds_compiling() == seconds_compiling(), 'the clock still runs'
assert (seconds_compiling() == 0) == bool(answer.stats.cache_hits)
print(json.dumps([value, "compiled" if seconds_compiling() else "cached"]))
"""
# Root is stopped by no permission, so these tests run without that privilege.
UNPRIVILEGED = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def part(tmp_path):
    folder = tmp_path / "part"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "inner.py").write_text("VALUE = 1\n")
    (folder / "outer.py").write_text(
        "from tailrace.sdk.kernels import lean_kernel\nfrom part.inner import VALUE\n"
        "@lean_kernel\ndef answer(factor):\n    return VALUE * factor\n"
    )
    return folder


def run(part, factor=1, *, script=USE, prefix=(), stderr=None, **variables):
    command = [*prefix, sys.executable, "-B", "-c", script, str(factor)]
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    return json.loads(subprocess.check_output(command, cwd=part.parent, env=environment, stderr=stderr))


def test_kernels_are_cached_where_neither_the_installation_nor_the_home_can_be_written(part, tmp_path):
    # A file in the folder's place stops even root, whom permissions do not.
    (part / "__pycache__").touch()
    variables = {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null", "TMPDIR": str(tmp_path)}

    assert [run(part, **variables) for _ in range(2)] == [[1, "compiled"], [1, "cached"]]


@pytest.mark.skipif(UNPRIVILEGED and not shutil.which("setpriv"), reason="setpriv is not installed")
@pytest.mark.parametrize("is_chosen", [False, True], ids=["in the installation", "NUMBA_CACHE_DIR"])
def test_a_read_only_cache_is_used_and_what_it_lacks_goes_to_the_users_own(part, tmp_path, is_chosen):
    variables = {"XDG_CACHE_HOME": str(tmp_path / "user")}
    variables |= {"NUMBA_CACHE_DIR": str(tmp_path / "chosen")} if is_chosen else {}
    run(part, **variables)
    for folder in (part, next(tmp_path.rglob("*.nbi")).parent):
        folder.chmod(0o555)

    assert run(part, prefix=UNPRIVILEGED, **variables) == [1, "cached"]
    assert run(part, 0.5, prefix=UNPRIVILEGED, **variables) == [0.5, "compiled"]
    assert len(list((tmp_path / "user").rglob("*.nbc"))) == 1


def test_a_change_in_another_file_compiles_a_kernel_again_even_if_its_old_code_is_left(part):
    assert run(part) == [1, "compiled"]
    [code] = part.rglob("*.nbc")
    old_code = code.read_bytes()
    (part / "inner.py").write_text("VALUE = 22\n")

    assert run(part) == [22, "compiled"]

    code.write_bytes(old_code)  # As if that process had been killed between writing the index and the code.
    assert run(part) == [22, "compiled"]


def test_a_damaged_cache_is_made_again(part):
    run(part)
    [index] = part.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:40])

    assert [run(part), run(part)] == [[1, "compiled"], [1, "cached"]]


def test_a_terminal_is_told_once_and_a_cached_lean_kernel_loads_without_the_compiler(part):
    script = USE.replace("[value,", '["numba.np.arraymath" in sys.modules,')
    screen, terminal = pty.openpty()

    outcomes = [run(part, script=script, stderr=terminal) for _ in range(2)]

    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert shown.read(4096).decode().splitlines() == [NOTICE]
    assert outcomes == [[True, "compiled"], [False, "cached"]]


def test_a_lean_kernel_has_no_runtime_and_intrinsics_compile(part):
    (part / "outer.py").write_text(
        "import numpy as np\nfrom tailrace.sdk.kernels import lean_kernel\n"
        "from tailrace.sdk.compiler.intrinsics import load_eight\n"
        "@lean_kernel\ndef allocates():\n    return np.empty(1)\n"
        "@lean_kernel\ndef loads(data):\n    return load_eight(data, 1)\n"
    )
    script = """
import numpy, pytest, part.outer
with pytest.raises(Exception, match="Only accept returning of array"):
    part.outer.allocates()
print(part.outer.loads(numpy.arange(9, dtype="u1")))
"""

    assert run(part, script=script) == 0x0807060504030201
