"""A pipeline's options, declared once for the command line, the trigger form and the docs."""

from __future__ import annotations

import difflib
import json
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.resources import available_threads, default_memory, parse_size

#: The options that every pipeline has.
COMMON_OPTIONS = frozenset({"accept", "threads", "memory", "shards"})


def option(
    default: Any,
    description: str,
    *,
    flags: Sequence[str] = (),
    affects_results: bool = True,
    is_path: bool = False,
    in_form: bool = True,
    **limits: Any,
) -> Any:
    """Declare an option. Its type is `bool`, `int`, `float`, `str`, a `Literal`, `list[str]` or
    `dict[str, str]`, perhaps with `| None`.

    `flags` are short spellings beside `--the-name`. A change to an option that `affects_results` makes
    datasets stale. An `is_path` option names a side input, a file or folder whose content is tracked.
    An option that could make a run write or read elsewhere is kept out of the trigger form with
    `in_form=False`. `limits` are pydantic's, such as `ge=1`.
    """
    extra = {"flags": list(flags), "affects_results": affects_results, "is_path": is_path, "in_form": in_form}
    return Field(default, description=description, json_schema_extra=dict[str, Any](extra), **limits)


@dataclass(frozen=True)
class OptionInfo:
    """One option, for the code that builds flags, form fields and tables from it."""

    name: str
    kind: type
    choices: tuple[Any, ...]
    default: Any
    description: str
    flags: list[str]
    affects_results: bool
    is_path: bool
    in_form: bool


class Model(BaseModel):
    """Values that users type: unknown keys are errors, and errors name the key and its source."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str | Mapping[str, str] = "options") -> Self:
        """Validate `values`. `source` says where they, or each of them, came from."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise UsageError("\n".join(cls._explain(problem, source) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any], source: str | Mapping[str, str]) -> str:
        key = ".".join(map(str, problem["loc"]))
        where = source if isinstance(source, str) else source.get(key.partition(".")[0], "options")
        if problem["type"] == "extra_forbidden":
            return f"{where}: {unknown_key(key, cls.model_fields)}"
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not key or problem["type"] == "value_error":
            return f"{where}: {key + ': ' if key else ''}{cause}."
        return f"{where}: {key} is {shown(problem['input'])}. {cause}."

    @classmethod
    @cache
    def describe(cls) -> list[OptionInfo]:
        """The options, a pipeline's own before those that all share."""
        described = []
        for name, field in cls.model_fields.items():
            if isinstance(field.json_schema_extra, dict):
                kind, choices = _kind_of(field.annotation)
                extra: dict[str, Any] = field.json_schema_extra
                described.append(
                    OptionInfo(name, kind, choices, field.default, field.description or "", **extra)
                )
        return sorted(described, key=lambda info: info.name in COMMON_OPTIONS)

    @field_validator("*", mode="before")
    @classmethod
    def _split_text(cls, value: Any, info: Any) -> Any:
        """Flags and the environment give text: `a,b` is a list, and `k=v,l=w` a mapping. JSON works too."""
        kind, choices = _kind_of(cls.model_fields[info.field_name].annotation)
        if kind in (list, dict) and isinstance(value, str):
            if value.startswith(("[", "{")):
                return json.loads(value)
            value = [piece.strip() for piece in value.split(",") if piece.strip()]
        if kind is dict and isinstance(value, list):
            if not all("=" in str(piece) for piece in value):
                raise ValueError(
                    "write each entry as `key: value` with no dash before it, or as KEY=VALUE in a flag"
                )
            return dict(str(piece).split("=", 1) for piece in value)
        if choices and isinstance(value, str):
            return next((c for c in choices if str(c).lower() == value.strip().lower()), value)
        return value


def unknown_key(key: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = difflib.get_close_matches(key, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(known)}."
    return f"unknown key {shown(key)}. {advice}"


def _kind_of(annotation: Any) -> tuple[type, tuple[Any, ...]]:
    if get_origin(annotation) in (Union, types.UnionType):
        annotation = next(arg for arg in get_args(annotation) if arg is not type(None))
    if get_origin(annotation) is Literal:
        return type(get_args(annotation)[0]), get_args(annotation)
    return get_origin(annotation) or annotation, ()


class Options(Model):
    """The options that every pipeline has. None of them changes a result."""

    accept: list[str] = option(
        [],
        "Kinds of doubt that are only warnings here, such as unread-files, or all.",
        affects_results=False,
    )
    threads: int | None = option(
        None,
        "Threads for each shard. Default: every core that it may use.",
        flags=["-@"],
        affects_results=False,
        ge=1,
    )
    memory: str | None = option(
        None,
        "Working memory for each shard, in total, such as 768M. Default: 2G, or less on a small machine.",
        flags=["-m"],
        affects_results=False,
    )
    shards: int | None = option(
        None,
        "Shards to split a stage into. Default: by the size of the input.",
        affects_results=False,
        ge=1,
        le=100_000,
    )

    @field_validator("memory")
    @classmethod
    def _is_size(cls, value: str | None) -> str | None:
        if value is not None:
            parse_size(value)
        return value

    def budget(self, sharers: int = 1) -> tuple[int, int]:
        """The threads and bytes of memory for a shard that shares its machine among `sharers`."""
        threads = self.threads or max(1, available_threads() // sharers)
        return threads, parse_size(self.memory) if self.memory else default_memory(sharers)

    def paths(self) -> dict[str, str]:
        """The path options that are set."""
        values = {info.name: getattr(self, info.name) for info in self.describe() if info.is_path}
        return {name: path for name, path in values.items() if path}


class TextOptions(Options):
    """The options of a pipeline that reads text or tables."""

    encoding: str | None = option(None, "The encoding of text inputs that are not Unicode, such as cp1250.")

    @field_validator("encoding")
    @classmethod
    def _is_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"{shown(name)} is not an encoding such as utf-8, cp1250 or shift_jis") from None
        return name
