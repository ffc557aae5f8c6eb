"""A feed is a pipeline put to use: a name, where its files are, its options and its checks."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from tailrace.config.patterns import Pattern
from tailrace.config.periods import Period, Unit
from tailrace.config.settings import Layer, Settings, is_set
from tailrace.sdk.contract import Pipeline
from tailrace.sdk.default_doubts import check_accept
from tailrace.sdk.errors import UsageError
from tailrace.sdk.limits import Limit
from tailrace.sdk.options import Model, Options, option, unknown_key
from tailrace.sdk.storage.locations import absolute, locate

_LONGEST_WINDOW = 10_000


class FeedSettings(Model):
    """One entry under `feeds`."""

    pipeline: str | None = option(None, "The pipeline that it runs. Default: the one of the feed's own name.")
    period: Unit | None = option(
        None, "What a partition covers. Default: a day, or a source's period if that is longer."
    )
    input: str | None = option(
        None, "Where its files are: a path or URL with globs, and a date or partition."
    )
    fetch: list[str] = option([], "A command, with its arguments, that fills a partition's landing folder.")
    fetch_minutes: float = option(60, "How long that command may take.", gt=0)
    after: list[str] = option([], "One or more feeds, whose datasets of the same period are the input.")
    window: str | None = option(None, "With `after`: how many periods it reads, up to its own, or `all`.")
    require_success: bool | None = option(None, "Overrides the setting of this name.")
    keep_days: float | None = option(
        None, "Remove a partition this many days after its period has ended. Default: never.", gt=0
    )
    options: dict[str, Any] = option({}, "The pipeline's options for this feed.")

    @model_validator(mode="before")
    @classmethod
    def _fetch_is_a_list(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(values.get("fetch"), str):
            raise ValueError(
                'fetch: no shell reads it, so write a list such as [./export, "{date}", "{folder}"]'
            )
        if not all(isinstance(argument, str) for argument in values.get("fetch") or ()):
            raise ValueError('fetch: put quotes around each argument, as in "{date}"')
        return values

    @field_validator("input")
    @classmethod
    def _is_pattern(cls, text: str) -> str:
        Pattern.parse(text)
        return text

    @field_validator("window")
    @classmethod
    def _is_window(cls, text: str) -> str:
        if text.lower() != "all" and not (text.isdecimal() and 1 <= int(text) <= _LONGEST_WINDOW):
            raise ValueError(f"write a number of periods from 1 to {_LONGEST_WINDOW:,}, or all")
        return text.lower()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(given := [key for key in ("input", "fetch", "after") if getattr(self, key)]) > 1:
            raise ValueError(f"it has both {given[0]} and {given[1]}, and its files can come from only one")
        if self.window and not self.after:
            raise ValueError("a window needs after, to name the feed whose partitions it takes")
        if len(set(self.after)) < len(self.after):
            raise ValueError("after names a feed twice")
        named = Pattern.parse(self.input).unit if self.input else None
        if named and named != (self.period or "day"):
            raise ValueError(
                f"the date in its input names one {named}. Set `period: {named}`, or write the date of a"
                f" whole {self.period or 'day'}, with * for anything shorter"
            )
        return self


@dataclass(frozen=True, kw_only=True)
class Feed:
    name: str
    pipeline: Pipeline[Any]
    period: Period
    pattern: Pattern | None = None
    fetch: Sequence[str] = ()
    fetch_minutes: float = 0
    after: Mapping[str, Period]  #: Its sources, each with its own period.
    window: int | Literal["all"] | None = None
    require_success: bool = False
    keep_days: float | None = None
    option_layers: Sequence[Layer] = ()  #: From the settings and the environment. Later ones win.
    checks: Sequence[Limit] = ()

    @property
    def is_scheduled(self) -> bool:
        """Whether the clock starts its runs, and not the arrival of its input."""
        return not self.after and (self.pattern is None or self.pattern.unit is not None)

    @property
    def gathers(self) -> bool:
        """Whether a partition can read several datasets. Its inputs are then named FEED/PARTITION/FILE."""
        return bool(self.after) and (bool(self.window) or list(self.after.values()) != [self.period])

    def picks_up_arrivals(self, settings: Settings) -> bool:
        """Whether a new partition starts a run by itself once its files are complete."""
        return not self.pattern.unit if self.pattern else settings.pick_up_named_folders and not self.after

    def check_keys(self, values: Mapping[str, Any], source: str) -> None:
        known = self.pipeline.options.model_fields
        if unknown := [key for key in values if key not in known]:
            raise UsageError(f"{source}: {unknown_key(unknown[0], known)}")

    def options(self, layers: Sequence[Layer] = ()) -> tuple[Options, dict[str, str]]:
        """Its options, overridden by `layers` in order, and where each one that is set came from."""
        return self._parse_options(layers) if any(layer.values for layer in layers) else self._own_options

    @cached_property
    def _own_options(self) -> tuple[Options, dict[str, str]]:
        return self._parse_options([])

    def _parse_options(self, layers: Sequence[Layer]) -> tuple[Options, dict[str, str]]:
        paths = {info.name for info in self.pipeline.options.describe() if info.is_path}
        values: dict[str, Any] = {}
        sources: dict[str, str] = {}
        for layer in [*self.option_layers, *layers]:
            self.check_keys(layer.values, layer.source)
            for key, value in layer.values.items():
                if is_set(value):
                    is_path = key in paths and isinstance(value, str)
                    values[key] = str(absolute(locate(value, layer.base))) if is_path else value
                    sources[key] = layer.source
        options = self.pipeline.options.parse(values, sources)
        check_accept(self.pipeline, options.accept)
        return options, sources

    def digest(self) -> str:
        """Changes when anything that the feed's runs depend on does, apart from their files."""
        options = [layer.values for layer in self.option_layers]
        declared = [self.pipeline.logic_version, self.fetch, options, self.checks]
        return hashlib.sha256(repr(declared).encode()).hexdigest()[:16]
