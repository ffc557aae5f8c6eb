"""Feeds. A feed is a pipeline put to use: a name, where its files are, its options and its checks."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import field_validator, model_validator

from tailrace.core.workspace.patterns import Pattern
from tailrace.core.workspace.settings import SETTINGS_FILE, Layer, Settings, is_set, read_settings
from tailrace.sdk.contract import Pipeline
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.limits import Limit
from tailrace.sdk.options import Model, option, unknown_key
from tailrace.sdk.registry import BUILT_IN, Fault, Registry, name_problem

ModelT = TypeVar("ModelT", bound=Model)

_SETTINGS_BY_FEED = ("queues", "pools", "max_days_without_data")


class FeedSettings(Model):
    """One entry under `feeds`."""

    pipeline: str | None = option(None, "The pipeline that it runs. Default: the one of the feed's own name.")
    input: str | None = option(
        None, "Where its files are: a path or URL with globs, and a date or partition."
    )
    fetch: list[str] = option([], "A command, with its arguments, that fills a day's landing folder.")
    fetch_minutes: float = option(60, "How long that command may take.", gt=0)
    after: str | None = option(None, "Another feed, whose dataset of the same partition is the input.")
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

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(given := [key for key in ("input", "fetch", "after") if getattr(self, key)]) > 1:
            raise ValueError(f"it has both {given[0]} and {given[1]}, and its files can come from only one")
        return self


@dataclass(frozen=True)
class Feed:
    name: str
    pipeline: Pipeline[Any]
    pattern: Pattern | None
    fetch: Sequence[str]
    fetch_minutes: float
    after: str | None
    option_layers: Sequence[Layer]  #: From the settings and the environment. Later ones win.
    checks: Sequence[Limit]

    @property
    def is_daily(self) -> bool:
        """Whether the clock starts its runs, and not the arrival of its input."""
        return not self.after and (self.pattern is None or self.pattern.is_dated)

    def check_options(self) -> None:
        given = [
            (key, value, layer.source) for layer in self.option_layers for key, value in layer.values.items()
        ]
        values = {key: value for key, value, _ in given if is_set(value)}
        self.pipeline.options.parse(values, {key: source for key, _, source in given})

    def digest(self) -> str:
        """Changes when anything that the feed's runs depend on does, apart from their files."""
        declared = [
            self.pipeline.logic_version,
            self.fetch,
            [layer.values for layer in self.option_layers],
            self.checks,
        ]
        return hashlib.sha256(repr(declared).encode()).hexdigest()[:16]

    def picks_up_arrivals(self, settings: Settings) -> bool:
        """Whether a new partition starts a run by itself once its files are complete."""
        return (
            not self.pattern.is_dated if self.pattern else settings.pick_up_named_folders and not self.after
        )


class Feeds(Mapping[str, Feed]):
    """A workspace's settings, and the feeds that can be used.

    This touches no storage but the settings file.
    """

    def __init__(self, home: Path) -> None:
        self._home, self._file = home, home / SETTINGS_FILE
        self.settings, self._option_layers = read_settings(home)
        self.pipelines = Registry(home, reserved=Settings.model_fields)
        self._built: dict[str, Feed] = {}
        for key in self._unknown_keys():
            # It may be meant for a pipeline that fails to load, unless it looks like a slip of the pen.
            is_slip = difflib.get_close_matches(
                key.name, [*Settings.model_fields, *self._names()], cutoff=0.8
            )
            if not self.pipelines.faults or (is_slip and not self._has_failed(key.name)):
                raise UsageError(key.message)

    def require(self, name: str) -> Feed:
        """The feed, or a UsageError that says what is wrong with it."""
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def add(self, pipeline: Pipeline[Any]) -> None:
        """Give a pipeline a plain feed in this process alone, as a test does."""
        self._built[pipeline.name] = Feed(pipeline.name, pipeline, None, (), 0, None, (), pipeline.checks)

    @property
    def faults(self) -> list[Fault]:
        """Every pipeline and feed that cannot be used, and why."""
        faults = list(self.pipelines.faults)
        for name in self._names():
            try:
                self.require(name).check_options()
            except UsageError as error:
                faults.append(Fault(name, str(error)))
        for name in self.settings.checks.keys() - {*self._names(), *(fault.name for fault in faults)}:
            faults.append(Fault(name, f"{self._file}: checks: {unknown_key(name, self._names())}"))
        faults += [key for key in self._unknown_keys() if not self._has_failed(key.name)]
        return list({fault.message: fault for fault in faults}.values())

    def readers_of(self, name: str) -> list[Feed]:
        """The feeds that are chained after this one, directly or through others.

        Each follows its own source.
        """
        direct = [
            self[other] for other in self.settings.feeds if self._after(other) == name and other in self
        ]
        return [feed for reader in direct for feed in (reader, *self.readers_of(reader.name))]

    def __getitem__(self, name: str) -> Feed:
        try:
            return self.require(name)
        except UsageError:
            raise KeyError(name) from None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _names(self) -> list[str]:
        return sorted({*self.pipelines.names(), *self.settings.feeds})

    def _is_known(self, name: str) -> bool:
        return name in BUILT_IN or name in self.settings.feeds or name in self.pipelines.names()

    def _has_failed(self, name: str) -> bool:
        return any(fault.name == name for fault in self.pipelines.faults)

    def _unknown_keys(self) -> list[Fault]:
        faults = [
            Fault(name, f"{layers[0].source}: {unknown_key(name, [*Settings.model_fields, *self._names()])}")
            for name, layers in self._option_layers.items()
            if not self._is_known(name)
        ]
        return faults + [
            Fault(name, f"{self._file}: {setting}: {unknown_key(name, self._names())}")
            for setting in _SETTINGS_BY_FEED
            for name in getattr(self.settings, setting)
            if not self._is_known(name)
        ]

    def _build(self, name: str) -> Feed:
        place = f"{self._file}: feeds.{name}"
        if name not in self.settings.feeds:
            place, declared = "", FeedSettings()
        else:
            declared = _parse(FeedSettings, self.settings.feeds[name], place)
            self._check_name(name, declared, place)
            self._check_chain(name, place)
        pipeline = self._pipeline(
            declared.pipeline or name,
            place
            and f"{place}: " + ("pipeline: " if declared.pipeline else "it needs the key pipeline, since "),
        )
        for key in declared.options.keys() - pipeline.options.model_fields.keys():
            raise UsageError(f"{place}.options: {unknown_key(key, pipeline.options.model_fields)}")
        return Feed(
            name=name,
            pipeline=pipeline,
            pattern=Pattern.parse(declared.input) if declared.input else None,
            fetch=declared.fetch,
            fetch_minutes=declared.fetch_minutes,
            after=declared.after,
            option_layers=[
                Layer(declared.options, f"{place}.options", self._home),
                *self._option_layers.get(name, ()),
            ],
            checks=[*pipeline.checks, *self._checks(name)],
        )

    def _check_name(self, name: str, declared: FeedSettings, place: str) -> None:
        earlier = list(self.settings.feeds)[: list(self.settings.feeds).index(name)]
        # A feed may have a pipeline's name only to configure that pipeline's own feed.
        is_own = declared.pipeline in (None, name)
        taken = [*Settings.model_fields, *earlier, *([] if is_own else self.pipelines.names())]
        if problem := name_problem(name, taken):
            raise UsageError(f"{place}: {problem}")

    def _pipeline(self, name: str, place: str) -> Pipeline[Any]:
        if pipeline := self.pipelines.get(name):
            return pipeline
        faults = self.pipelines.faults
        for fault in (fault for fault in faults if fault.name == name):
            raise UsageError(f"{place}{fault.message}")
        kind, names = ("pipeline", self.pipelines.names()) if place else ("pipeline or feed", self._names())
        lines = [f"{place}no {kind} is called {shown(name)}. Choose from: {', '.join(names)}."]
        raise UsageError("\n  ".join([*lines, *(f"It may be in {fault.message}" for fault in faults)]))

    def _after(self, name: str) -> str | None:
        entry = self.settings.feeds.get(name)
        return str(entry["after"]) if isinstance(entry, dict) and entry.get("after") else None

    def _check_chain(self, name: str, place: str) -> None:
        chain = [name]
        while source := self._after(chain[-1]):
            if source in chain:
                cycle = " -> ".join([*chain[chain.index(source) :], source])
                raise UsageError(f"{place}: after: these feeds read each other in a cycle: {cycle}.")
            chain.append(source)
        if chain[1:] and not self._is_known(chain[1]):
            names = ", ".join(self._names())
            raise UsageError(f"{place}: after: no feed is called {shown(chain[1])}. Choose from: {names}.")

    def _checks(self, name: str) -> list[Limit]:
        for key in self.settings.checks:
            if not (self._is_known(key) or self._has_failed(key)) and difflib.get_close_matches(
                key, self._names(), 1
            ) == [name]:
                raise UsageError(f"{self._file}: checks: {unknown_key(key, self._names())}")
        entries, place = self.settings.checks.get(name) or [], f"{self._file}: checks.{name}"
        if not isinstance(entries, list):
            raise UsageError(f"{place}: write a list, with lines such as `- {{figure: rows_out, min: 100}}`.")
        places = (f"{place}, check {number}" for number in range(1, len(entries) + 1))
        return [_parse(Limit, entry, at) for entry, at in zip(entries, places, strict=True)]


def _parse(model: type[ModelT], entry: Any, place: str) -> ModelT:
    """An empty value takes the default. A key is checked even then, since `min: 1,000` makes a key `000`."""
    if entry is not None and not isinstance(entry, dict):
        raise UsageError(f"{place}: expected `key: value` lines here, not {shown(entry)}.")
    if "checks" in (entry or {}):
        raise UsageError(f"{place}: put its checks under the top-level key checks, by the feed's name.")
    values = {
        key: value for key, value in (entry or {}).items() if is_set(value) or key not in model.model_fields
    }
    return model.parse(values, place)
