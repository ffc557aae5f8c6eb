"""`tailrace`, which sends itself a signal just before its Nth change to the workspace.

Usage: interrupted.py SIGNAL N HOME ARGUMENT...  With N = 0 it prints how many there were.
"""

import atexit
import itertools
import os
import sys

from tailrace.cli.main import main

CHANGES = {"os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "shutil.rmtree", "sqlite3.connect"}

number, nth, home, *arguments = sys.argv[1:]
changes = itertools.count(1)


def watch(event, details):
    if event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
        paths = [os.fspath(part) for part in details[:2] if isinstance(part, str | os.PathLike)]
        # Heartbeats come by the clock, and would make the count vary.
        if any(path.startswith(home) and "/progress/" not in path for path in paths) and next(changes) == int(
            nth
        ):
            os.kill(os.getpid(), int(number))


if nth == "0":
    atexit.register(lambda: print(next(changes) - 1))
sys.addaudithook(watch)
sys.argv = ["tailrace", *arguments, "--home", home]
main()
