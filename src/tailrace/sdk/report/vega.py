"""The JavaScript that draws a report's charts: Vega, Vega-Lite and Vega-Embed, as vl-convert bundles them.

Bundling takes seconds, so the result is cached for each user. `python -m tailrace.sdk.report.vega` fills
the cache, for instance while an image is built.
"""

from __future__ import annotations

import gzip
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import write_bytes

# vl-convert aborts its whole process when it is refused memory, so it runs in a child, with no core file.
_BUNDLER = """
import resource, sys, vl_convert
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.stdout.buffer.write(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode())
"""
_PATIENCE_SECONDS = 120


@cache
def chart_library() -> tuple[bytes, bytes]:
    """The script, and the same as gzip. Raises TailraceError if it is not cached and cannot be made."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tailrace")
    cached = folder / f"vega-{version('vl-convert-python')}.js.gz"
    with suppress(OSError, EOFError, zlib.error):  # It is missing, or gzip's checksum shows damage.
        compressed = cached.read_bytes()
        if script := gzip.decompress(compressed):
            return script, compressed
    script = b'(() => {"use strict";' + _bundle() + b"\n})();"
    compressed = gzip.compress(script, mtime=0)
    with suppress(OSError):  # With a read-only home folder, each run makes its own.
        write_bytes(cached, compressed, durable=False)
    return script, compressed


def _bundle() -> bytes:
    # With -P, a vl_convert.py in the current folder is not imported.
    command = [sys.executable, "-P", "-c", _BUNDLER]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS)
    if child.returncode:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"signal {-child.returncode}" if child.returncode < 0 else last_line
        raise TailraceError(
            f"vl-convert could not bundle the chart library ({cause}). Once `python -m {__package__}.vega`"
            " has worked for this user, such as on a machine with fewer limits, reports have charts."
        )
    return child.stdout


if __name__ == "__main__":
    chart_library()
