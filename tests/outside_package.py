"""Build and install a small package that brings the `lines` pipeline through an entry point."""

import subprocess
import sys
import zipfile

from tests import lines

_INFO = "lab_lines-0.3.dist-info"
_FILES = {
    "lab_lines.py": lines.LINES.replace("    version=1,\n", ""),
    f"{_INFO}/METADATA": "Metadata-Version: 2.1\nName: lab-lines\nVersion: 0.3\n",
    f"{_INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{_INFO}/entry_points.txt": "[tailrace.pipelines]\nlines = lab_lines:PIPELINE\n",
    f"{_INFO}/RECORD": "",
}


def install_package(folder):
    """Returns the folder to put on Python's path."""
    wheel, site = folder / "lab_lines-0.3-py3-none-any.whl", folder / "site"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in _FILES.items():
            archive.writestr(name, text)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--target",
        site,
        wheel,
    ]
    subprocess.run(install, check=True, capture_output=True)
    return site
