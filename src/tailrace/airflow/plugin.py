"""The `airflow.plugins` entry point. It leads to `plugins/`, which lies outside the package in a clone."""

import runpy

from tailrace.sdk.packaged import packaged

TailracePlugin = runpy.run_path(str(packaged("plugins") / "tailrace_plugin.py"), run_name=__name__ + "_file")[
    "TailracePlugin"
]
