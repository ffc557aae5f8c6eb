"""Copy a file or a folder to or from the object store, which the stack does not publish.

Usage: python -m deploy.transfer SOURCE TARGET_FOLDER
"""

from __future__ import annotations

import sys

from tailrace.plan.listing import Listing
from tailrace.sdk.errors import InputError, explain
from tailrace.sdk.storage.atomic import copy_file
from tailrace.sdk.storage.locations import Location, locate
from tailrace.sdk.threads import map_ordered


def transfer(source: Location, target: Location) -> int:
    files = Listing(source).files
    if not files:
        raise InputError(source, "no such file, or a folder with no files.")
    for file in files:
        if ".." in file.name.split("/") or file.name.startswith("/"):
            raise InputError(file.path, "this name would lead outside the target folder.")
    # _SUCCESS goes last, since it says that the others are there.
    for is_marker in (False, True):
        batch = [file for file in files if (file.path.name == "_SUCCESS") == is_marker]
        list(map_ordered(lambda file: copy_file(file.path, target / file.name), batch, threads=4))
    return len(files)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        print(f"Copied {transfer(locate(sys.argv[1]), locate(sys.argv[2])):,} files to {sys.argv[2]}")
    except Exception as error:
        if message := explain(error):
            sys.exit(message)
        raise
