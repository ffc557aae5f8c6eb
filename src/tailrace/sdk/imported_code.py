"""Find the code that a pipeline depends on, by reading its imports, those inside functions included."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path

_INSTALL_FOLDERS = ("site-packages", "dist-packages")

#: Each file's content when this process last loaded a pipeline that uses it.
_loaded: dict[Path, bytes] = {}


@dataclass
class ImportedCode:
    #: The content of each file outside an installed distribution, in an order that no path affects.
    files: dict[Path, bytes] = field(default_factory=dict)
    distributions: dict[str, str] = field(default_factory=dict)

    def forget_if_edited(self) -> None:
        """Have Python import these files afresh, if one has changed since this process loaded it."""
        if any(_loaded.get(file, content) != content for file, content in self.files.items()):
            names = set(map(str, self.files))
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get("__file__") in names:
                    del sys.modules[name]
        _loaded.update(self.files)
        for file in (file for file in self.files if file.suffix == ".py"):
            # Python compares whole seconds, and so would take old bytecode after a quick edit.
            with suppress(OSError):
                bytecode = Path(cache_from_source(file))
                if bytecode.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                    bytecode.unlink()


def code_of_file(file: Path) -> ImportedCode:
    """The file, each `_` file and package beside it, and all that it imports."""
    beside = (path for top in file.parent.glob("_*") for path in [top, *top.rglob("*")])
    shared = (path for path in beside if path.is_file() and "__pycache__" not in path.parts)
    code = ImportedCode({path: path.read_bytes() for path in [file, *sorted(shared)]})
    return _follow(code, list(_imports(code.files[file], "")))


def code_of_module(name: str) -> ImportedCode:
    """The module and all that it imports. The files of its own package count even if it is installed."""
    return _follow(ImportedCode(), [name], own_package=name.partition(".")[0])


def _follow(code: ImportedCode, waiting: list[str], own_package: str = "") -> ImportedCode:
    visited = set()
    while waiting:
        name = waiting.pop()
        for module, file in _files_run_by(name):
            distribution = _distribution_of(file, module)
            code.distributions.update(distribution or {})
            if distribution is not None and name.partition(".")[0] != own_package:
                break
            if file not in visited:
                visited.add(file)
                content = code.files.setdefault(file, file.read_bytes())
                package = module if file.stem == "__init__" else module.rpartition(".")[0]
                waiting += _imports(content, package)
    return code


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    """The full names that the source may import. Some are names in a module, and not modules."""
    names = []
    with suppress(SyntaxError, ValueError):  # It is an extension module, or importing it will say so.
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import():
                    names += [alias.name for alias in node.names]
                case ast.ImportFrom() if package or not node.level:
                    with suppress(ImportError):
                        module = resolve_name("." * node.level + (node.module or ""), package)
                        names += [f"{module}.{alias.name}" for alias in node.names]
                case ast.Call(args=[ast.Constant(value=str(name))]):
                    if ast.unparse(node.func).endswith(("import_module", "__import__")):
                        names.append(name)
    return tuple(names)


def _files_run_by(name: str) -> Iterator[tuple[str, Path]]:
    """For `a.b.c`, the files of `a`, `a.b` and `a.b.c`, as far as they exist. Nothing is imported."""
    module, *parts = name.split(".")
    if not module or module in sys.stdlib_module_names or module in ("tailrace", "__main__"):
        return
    try:
        spec = find_spec(module)
    except ValueError:  # It was made in memory.
        return
    while spec:
        if spec.has_location and spec.origin and Path(spec.origin).is_file():
            yield module, Path(spec.origin)
        if not parts or not spec.submodule_search_locations:
            return
        module += f".{parts[0]}"
        spec = PathFinder.find_spec(parts.pop(0), list(spec.submodule_search_locations))


def _distribution_of(file: Path, module: str) -> dict[str, str] | None:
    """The name and version of the distribution that installed the file. None if none did."""
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    return _listing_distribution(root, file.relative_to(root).as_posix(), root.stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _listing_distribution(root: Path, name: str, installed_at: int) -> dict[str, str] | None:
    from importlib.metadata import PathDistribution

    # Most distributions are named for their package, which spares reading the other lists.
    likely = name.partition("/")[0].removesuffix(".py").lower()
    for record in sorted(root.glob("*.dist-info/RECORD"), key=lambda r: likely not in r.parent.name.lower()):
        if f"\n{name},".encode() in b"\n" + record.read_bytes():
            distribution = PathDistribution(record.parent)
            return {distribution.name: distribution.version}
    # A system's package manager may install a package with no list of its files.
    return {} if root.name in _INSTALL_FOLDERS and "/" in name else None
