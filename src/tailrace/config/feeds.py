"""A workspace's feeds, built from its settings. A mistake in one stops no other."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from tailrace.config.feed import Feed, FeedSettings
from tailrace.config.patterns import Pattern
from tailrace.config.periods import Period
from tailrace.config.settings import SETTINGS_FILE, Layer, Settings, is_set, read_settings
from tailrace.sdk.contract import Pipeline
from tailrace.sdk.errors import UsageError, shown
from tailrace.sdk.limits import Limit
from tailrace.sdk.options import Model, unknown_key
from tailrace.sdk.registry import BUILT_IN, Registry, SetupProblem, name_problem

ModelT = TypeVar("ModelT", bound=Model)

_SETTINGS_BY_FEED = ("queues", "pools", "executor_config", "max_days_without_data")


class Feeds(Mapping[str, Feed]):
    """A workspace's settings, and the feeds that can be used.

    This touches no storage but the settings file.
    """

    def __init__(self, home: Path) -> None:
        self._home, self._file = home, home / SETTINGS_FILE
        self.settings, self._option_layers = read_settings(home)
        self.pipelines = Registry(home, reserved=Settings.model_fields)
        self._built: dict[str, Feed] = {}
        self._day = Period("day", ZoneInfo(self.settings.timezone))
        for key in self._unknown_keys():
            # It may be meant for a pipeline that fails to load, unless it looks like a typing mistake.
            is_slip = difflib.get_close_matches(
                key.name, [*Settings.model_fields, *self._names()], cutoff=0.8
            )
            if not self.pipelines.problems or (is_slip and not self._has_failed(key.name)):
                raise UsageError(key.message)

    def require(self, name: str) -> Feed:
        """The feed, or a UsageError that says what is wrong with it."""
        if name not in self._built:
            self._built[name] = self._build(name)
        return self._built[name]

    def add(self, pipeline: Pipeline[Any]) -> None:
        """Give a pipeline a plain feed in this process alone, as a test does."""
        self._built[pipeline.name] = Feed(
            name=pipeline.name, pipeline=pipeline, period=self._day, after={}, checks=pipeline.checks
        )

    @property
    def problems(self) -> list[SetupProblem]:
        """Every pipeline and feed that cannot be used, and why."""
        problems = list(self.pipelines.problems)
        for name in self._names():
            try:
                self.require(name).options()
            except UsageError as error:
                problems.append(SetupProblem(name, str(error)))
        for name in self.settings.checks.keys() - {*self._names(), *(problem.name for problem in problems)}:
            problems.append(SetupProblem(name, f"{self._file}: checks: {unknown_key(name, self._names())}"))
        problems += [key for key in self._unknown_keys() if not self._has_failed(key.name)]
        return list({problem.message: problem for problem in problems}.values())

    def readers_of(self, name: str) -> list[Feed]:
        """The feeds that name this one under `after`."""
        return [self[other] for other in self.settings.feeds if name in self._after(other) and other in self]

    def downstream_of(self, name: str) -> list[Feed]:
        """The feeds that read this one, directly or through others. Each comes after its own sources."""
        found = [
            feed for reader in self.readers_of(name) for feed in (reader, *self.downstream_of(reader.name))
        ]
        return list({feed.name: feed for feed in reversed(found)}.values())[::-1]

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
        return any(problem.name == name for problem in self.pipelines.problems)

    def _unknown_keys(self) -> list[SetupProblem]:
        problems = [
            SetupProblem(
                name, f"{layers[0].source}: {unknown_key(name, [*Settings.model_fields, *self._names()])}"
            )
            for name, layers in self._option_layers.items()
            if not self._is_known(name)
        ]
        return problems + [
            SetupProblem(name, f"{self._file}: {setting}: {unknown_key(name, self._names())}")
            for setting in _SETTINGS_BY_FEED
            for name in getattr(self.settings, setting)
            if not self._is_known(name.partition(".")[0])
        ]

    def _declared(self, name: str) -> FeedSettings:
        return _parse(FeedSettings, self.settings.feeds.get(name), f"{self._file}: feeds.{name}")

    def period_of(self, name: str) -> Period:
        """This imports no pipeline."""
        declared = self._declared(name)
        if declared.period:
            return replace(self._day, unit=declared.period)
        longer = [period for period in map(self.period_of, declared.after) if not period.fits_into(self._day)]
        return longer[0] if longer else self._day

    def _build(self, name: str) -> Feed:
        place, declared = f"{self._file}: feeds.{name}", self._declared(name)
        prefix = ""
        if name in self.settings.feeds:
            self._check_name(name, declared, place)
            self._check_chain([name], place)
            prefix = f"{place}: " + (
                "pipeline: " if declared.pipeline else "it needs the key pipeline, since "
            )
        period, sources = self.period_of(name), {source: self.period_of(source) for source in declared.after}
        if misfits := [source for source, its_period in sources.items() if not its_period.fits_into(period)]:
            its_periods = sources[misfits[0]].plural
            raise UsageError(
                f"{place}: a {period.unit} cannot be made from the {its_periods} of {misfits[0]}."
            )
        pattern = Pattern.parse(declared.input) if declared.input else None
        pipeline, window = self._pipeline(declared.pipeline or name, prefix), declared.window
        own_options = Layer(declared.options, f"{place}.options", self._home)
        success = (
            self.settings.require_success if declared.require_success is None else declared.require_success
        )
        feed = Feed(
            name=name,
            pipeline=pipeline,
            period=period,
            pattern=pattern,
            fetch=declared.fetch,
            fetch_minutes=declared.fetch_minutes,
            after=sources,
            window="all" if window == "all" else int(window) if window else None,
            require_success=success,
            keep_days=declared.keep_days,
            option_layers=[own_options, *self._option_layers.get(name, ())],
            checks=[*pipeline.checks, *self._checks(name)],
        )
        feed.check_keys(own_options.values, own_options.source)
        reads_its_own = all(
            (self._declared(source).pipeline or source) == pipeline.name for source in sources
        )
        if pipeline.rollup and feed.gathers and reads_its_own:
            version = pipeline.rollup.logic_version or pipeline.logic_version
            return replace(feed, pipeline=replace(pipeline.rollup, logic_version=version))
        return feed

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
        problems = self.pipelines.problems
        if own := [problem for problem in problems if problem.name == name]:
            raise UsageError(f"{place}{own[0].message}")
        kind, names = ("pipeline", self.pipelines.names()) if place else ("pipeline or feed", self._names())
        lines = [f"{place}no {kind} is called {shown(name)}. Choose from: {', '.join(names)}."]
        raise UsageError("\n  ".join([*lines, *(f"It may be in {problem.message}" for problem in problems)]))

    def _after(self, name: str) -> list[str]:
        try:
            return self._declared(name).after
        except UsageError:  # That feed reports it.
            return []

    def _check_chain(self, chain: list[str], place: str) -> None:
        for source in self._after(chain[-1]):
            if source in chain:
                cycle = " -> ".join([*chain[chain.index(source) :], source])
                raise UsageError(f"{place}: after: these feeds read each other in a cycle: {cycle}.")
            if len(chain) == 1 and not self._is_known(source):
                names = ", ".join(self._names())
                raise UsageError(f"{place}: after: no feed is called {shown(source)}. Choose from: {names}.")
            self._check_chain([*chain, source], place)

    def _might_mean(self, key: str, name: str) -> bool:
        """Checks under a name that is no feed must stop every run that they might have been meant for."""
        names = self._names()
        close = difflib.get_close_matches(key.lower(), [other.lower() for other in names], len(names))
        return name.lower() in close if close else name not in self.settings.checks

    def _checks(self, name: str) -> list[Limit]:
        for key in self.settings.checks:
            if not (self._is_known(key) or self._has_failed(key)) and self._might_mean(key, name):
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
