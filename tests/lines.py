"""The example pipeline of docs/sdk.md, which is quick enough to test the core with."""

import re
from pathlib import Path

_PAGE = (Path(__file__).parent.parent / "docs" / "sdk.md").read_text()
SHOUT, LINES = re.findall(r"```py\n(.*?)```", _PAGE, re.DOTALL)


def install(home, name="lines", source=LINES):
    file = home / "pipelines" / f"{name}.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source)
    return file
