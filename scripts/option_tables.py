"""Rewrite the tables of options, settings and doubts in docs/ from their declarations. Run by `make docs`."""

import re
from pathlib import Path

from tailrace.config.feed import FeedSettings
from tailrace.config.settings import Settings, is_set
from tailrace.sdk.default_doubts import KINDS
from tailrace.sdk.options import COMMON_OPTIONS, Model, OptionInfo
from tailrace.sdk.registry import BUILT_IN, BUILT_IN_MODULES, built_in

DOCS = Path(__file__).parent.parent / "docs"
_TABLE = re.compile(r"(?<=<!-- options -->\n).*?(?=<!-- /options -->)", re.DOTALL)
_DOUBTS = re.compile(r"(?<=<!-- doubts -->\n).*?(?=<!-- /doubts -->)", re.DOTALL)
_TYPES = {bool: "yes or no", int: "whole number", float: "number", list: "list", dict: "mapping", str: "text"}


def _row(info: OptionInfo) -> str:
    values = ", ".join(f"`{choice}`" for choice in info.choices) or (
        "path" if info.is_path else _TYPES[info.kind]
    )
    default = {True: "yes", False: "no"}[info.default] if isinstance(info.default, bool) else None
    default = default or (f"`{info.default}`" if is_set(info.default) else "")
    names = ", ".join(f"`{name}`" for name in [info.name, *info.flags])
    meaning = info.description.replace("|", "\\|") + ("" if info.in_form else " Not in the trigger form.")
    return f"| {names} | {values} | {default} | {meaning} |\n"


def _table(model: type[Model]) -> str:
    # The options that every pipeline has are described once, in checks.md and scaling.md.
    rows = (_row(info) for info in model.describe() if info.name not in COMMON_OPTIONS)
    return "| Name | Values | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows)


def _doubts_table() -> str:
    kinds = {(kind, when): ["All"] for kind, when in KINDS.items()}
    for pipeline in map(built_in, BUILT_IN_MODULES):
        for doubt in {**(pipeline.rollup.doubts if pipeline.rollup else {}), **pipeline.doubts}.items():
            kinds.setdefault(doubt, []).append(pipeline.name)
    rows = (
        (f"`{kind}`", ", ".join(names), when.replace("|", "\\|")) for (kind, when), names in kinds.items()
    )
    return "| Kind | Pipelines | When |\n|---|---|---|\n" + "".join(
        f"| {' | '.join(row)} |\n" for row in rows
    )


def current_pages() -> dict[Path, str]:
    models = {"operating": Settings, "feeds": FeedSettings} | {
        name: built_in(name).options for name in BUILT_IN
    }
    pages = {}
    for name, model in models.items():
        page = DOCS / f"{name}.md"
        before, after = _TABLE.split(page.read_text())
        pages[page] = before + _table(model) + after
    checks = DOCS / "checks.md"
    return pages | {checks: _DOUBTS.sub(lambda _: _doubts_table(), checks.read_text())}


if __name__ == "__main__":
    for path, text in current_pages().items():
        path.write_text(text)
