"""The folders that ship beside the code: `dags`, `plugins` and `include`."""

from __future__ import annotations

from pathlib import Path

import tailrace


def packaged(folder: str) -> Path:
    """Inside the package in a wheel, and at the top of a clone."""
    package = Path(tailrace.__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent.parent / folder
