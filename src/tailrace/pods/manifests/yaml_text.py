"""PyYAML, set to quote whatever any YAML parser could read as something other than text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

import yaml

# PyYAML leaves `y`, `1e3` and `0o7` bare, which Go's parser reads as a boolean and numbers. So text
# stays bare only if it starts with a letter and is no keyword, whatever the version of YAML.
BARE = r"[A-Za-z](?:[-A-Za-z0-9_./|:@]*[A-Za-z0-9])?"
KEYWORD = "(?i:y|n|yes|no|on|off|true|false|null)"
NEEDS_NO_ESCAPE = "[ -&(-~]*"

_STRING = "tag:yaml.org,2002:str"
_ONE_LINE = 1 << 30


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_bare = re.fullmatch(BARE, data) and not re.fullmatch(KEYWORD, data)
        style = None if is_bare else "'" if re.fullmatch(NEEDS_NO_ESCAPE, data) else '"'
        return self.represent_scalar(_STRING, str(data), style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, width=_ONE_LINE)


@lru_cache(maxsize=1024)
def inline(value: str | tuple[str, ...]) -> str:
    """A text, or a list of texts, on one line, to stand after a key."""
    is_list = isinstance(value, tuple)
    text = yaml.dump(
        value if is_list else [value], Dumper=_Dumper, width=_ONE_LINE, default_flow_style=is_list
    )
    return text.removeprefix("- ").removesuffix("\n")
