"""The example pipeline of docs/architecture.md, which is quick enough to test the core with."""

import re
import sys
from pathlib import Path

import tailrace
from tailrace.core.contract.registry import pipeline_names


def write_package(folder):
    page = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text()
    (folder / "lines").mkdir()
    (folder / "lines" / "__init__.py").touch()
    (folder / "lines" / "pipeline.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    return folder


def install(folder):
    tailrace.__path__.append(str(folder))
    pipeline_names.cache_clear()


def uninstall(folder):
    tailrace.__path__.remove(str(folder))
    pipeline_names.cache_clear()
    for name in ("tailrace.lines", "tailrace.lines.pipeline"):
        sys.modules.pop(name, None)
