"""The script that `tailrace new` replaces: capitals of each file in FOLDER, safely on the disk in OUT."""

import os
import sys
from pathlib import Path

source, out = map(Path, sys.argv[1:])
out.mkdir()
for file in sorted(source.glob("*.txt")):
    with (out / file.name).open("w") as result:
        result.write(file.read_text().upper())
        result.flush()
        os.fsync(result.fileno())
