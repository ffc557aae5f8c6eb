"""Small generated logs, as text."""

import os

from benchmarks.generators.progress import START, TRIES, Node, Workflow, log_lines

# Debian's makeflow is an MPI build. These keep it on loopback.
MAKEFLOW_ENVIRONMENT = os.environ | {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_pml": "ob1",
}


def fan(*, failing=(), abort_at=None, **options):
    """A split of 10 s, six parts of 20 s on two slots, and a merge of 10 s."""
    parts = [Node("part", 20, [0], TRIES if number in failing else 0) for number in range(1, 7)]
    nodes = [Node("split", 10), *parts, Node("merge", 10, range(1, 7))]
    return "".join(log_lines(Workflow(nodes, slots=2, abort_at=abort_at), **options))


def until(text, words):
    """The lines up to and including the first that holds `words`."""
    return text[: text.index("\n", text.index(words)) + 1]


def at(seconds):
    return round((START + seconds) * 1e6)


COMPLETED = fan()
FAILED = fan(failing={2, 5})
ABORTED = until(fan(abort_at=35), "# ABORTED")
#: Three of eight jobs are complete and two have just begun, 30 s in.
RUNNING = until(COMPLETED, " 3 1 1003 ")
