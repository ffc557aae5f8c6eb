"""Hatch's build hook, which adds the script that draws charts to each wheel, an editable one included.

vl-convert bundles Vega, Vega-Lite and Vega-Embed. It is 88 MB, so it is needed only to build.
"""

import gzip
import tempfile
from pathlib import Path
from typing import Any

import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ChartLibrary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
        script = '(() => {"use strict";' + bundle + "\n})();"
        self._folder = tempfile.TemporaryDirectory()  # It is removed with the hook.
        file = Path(self._folder.name, "vega.js.gz")
        file.write_bytes(gzip.compress(script.encode(), mtime=0))
        # A package of its own, since an editable install takes `tailrace` from the clone.
        build_data["force_include"][str(file)] = "tailrace_charts/vega.js.gz"
