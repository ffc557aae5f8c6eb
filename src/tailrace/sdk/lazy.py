"""Imports that wait until they are needed, so that DAG files and `--help` stay quick."""

from __future__ import annotations

import importlib
import pkgutil
import shlex
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

from tailrace.sdk.errors import UsageError


def lazy(target: str) -> Callable[..., Any]:
    """Stand in for the function `package.module:name`, and import its module at the first call."""
    return lambda *arguments, **keywords: pkgutil.resolve_name(target)(*arguments, **keywords)


def lazy_exports(module: str, names: Collection[str]) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, which takes `names` from `module` when they are first used."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.rpartition('.')[0]!r} has no attribute {name!r}")
        return getattr(importlib.import_module(module), name)

    return find


def import_extra(module: str, extra: str, needed_for: str) -> ModuleType:
    """Import a library that comes with one of Tailrace's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        advice = f"Install it with: {shlex.quote(sys.executable)} -m pip install 'tailrace[{extra}]'"
        raise UsageError(f"{needed_for} needs the {module} library. {advice}") from None
