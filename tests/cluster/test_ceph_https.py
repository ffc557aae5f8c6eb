"""Ceph's gateway over HTTPS, with no proxy in between."""

import subprocess
import sys

from tests.cluster.ceph import https_gateway
from tests.cluster.compose import bare_environment
from tests.e2e.stack import SAMPLES

PROGRAM = """
import os, sys, tailrace
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import locate

large, content = locate("s3://secure/large"), os.urandom(33 << 20)  # An upload in two parts.
large.fs.mkdir("secure")
write_bytes(large, content)
assert large.read_bytes() == content
for force in (False, True):
    tailrace.run("pods", "day", input=sys.argv[1], force=force, home=".")
tailrace.verify(tailrace.path("pods", "day", home="."))
print(len(tailrace.history("pods", "day", home=".")))
"""


def test_a_partition_is_published_and_published_again_over_https(ceph, compose, tmp_path):
    (tmp_path / "tailrace.yaml").write_text("work: s3://secure/work\npublished: s3://secure/published\n")
    command = [sys.executable, "-c", PROGRAM, SAMPLES / "pods" / "day-1"]
    environment = bare_environment() | https_gateway(compose)

    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    assert result.stdout == "2\n", result.stderr
