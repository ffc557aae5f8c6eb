"""The functions behind `tailrace words`. Each imports its work when it is called, to keep start-up quick."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailrace.sdk import InputError, Summary, UsageError
from tailrace.sdk.contract import Meter, direct_job, run_stages
from tailrace.sdk.storage import FileInfo, Location, PathLike, atomic_folder, find_files, locate
from tailrace.words.answers import Comparison, WordCount
from tailrace.words.options import WordsOptions
from tailrace.words.pipeline import PIPELINE
from tailrace.words.summary import SUMMARY, ProfileSummary, open_profile


def profile(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Count the words of files, folders, globs or URLs into the folder `output`.

    After an error, nothing is written. An earlier profile there is replaced; other files are kept.
    """
    folder = locate(output)
    files, ignored = _find_corpus([locate(value) for value in _as_list(inputs)], folder)
    with (
        _replacing_profile(folder) as aside,
        direct_job(options or WordsOptions(), files, aside, meter) as job,
    ):
        summary = run_stages(PIPELINE, job)
        _spare_corpus(files, folder, _profile_files(aside))
    if not ignored:
        return summary
    warning = f"{len(ignored):,} files were not recognised as input: {', '.join(ignored[:10])}"
    return replace(summary, warnings=[*summary.warnings, warning])


def merge(
    profiles: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Add stored profiles into the folder `output`, which may be one of them.

    Of the options, `top_ngrams`, `kit_output`, `threads` and `memory` apply.
    """
    from tailrace.words.merging import merge_profiles

    opened = [open_profile(path) for path in _as_list(profiles)]
    places = [_identity(profile.folder) for profile in opened]
    if not opened:
        raise UsageError("name the profiles to merge.")
    if twice := next((place for place in places if places.count(place) > 1), None):
        raise UsageError(f"{twice}: named twice, which would double its counts.")
    with (
        _replacing_profile(locate(output)) as aside,
        direct_job(options or WordsOptions(), [], aside, meter) as job,
    ):
        return merge_profiles(job, opened)


def compare(
    before: PathLike,
    after: PathLike,
    limit: int = 20,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Comparison:
    """The divergence of two stored profiles, and up to `limit` each of new, lost and shifted words.

    Of the options, `threads` and `memory` apply.
    """
    from tailrace.words.drift import compare_profiles

    profiles = open_profile(before), open_profile(after)
    return compare_profiles(*profiles, _checked(limit), options or WordsOptions(), meter or Meter())


def top(
    profile: PathLike, limit: int = 20, *, group: str | None = None, ngrams: bool = False
) -> list[WordCount]:
    """A stored profile's most common words, those of one group, or its most common phrases."""
    from tailrace.words.queries import most_common_words

    return most_common_words(open_profile(profile), _checked(limit), group, ngrams=ngrams)


def lookup(profile: PathLike, words: Iterable[str] | str, *, group: str | None = None) -> list[WordCount]:
    """The counts of words, which are first put through the profile's tokenizer."""
    from tailrace.words.queries import look_up

    return look_up(open_profile(profile), _as_list(words), group)


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _checked(limit: int) -> int:
    if limit < 1:
        raise UsageError(f"the number of words to list must be at least 1, not {limit}.")
    return limit


def _identity(path: Location) -> str:
    return str(path.resolve() if isinstance(path, Path) else path)


def _find_corpus(places: list[Location], output: Location) -> tuple[list[FileInfo], list[str]]:
    """The files to count, and the names of the others. A file that is named is taken whatever its name."""
    earlier = {_identity(output / name) for name in _profile_files(output)}
    named = {_identity(place) for place in places if place.is_file()}
    files, ignored = [], []
    for file in find_files(places):
        if _identity(file.path) in earlier:
            continue
        if _identity(file.path) in named or PIPELINE.recognises(file.name):
            files.append(file)
        else:
            ignored.append(file.name)
    if not files:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {PIPELINE.expects}.")
    return files, ignored


def _spare_corpus(files: list[FileInfo], output: Location, written: set[str]) -> None:
    """A profile may lie beside its corpus, but a `metadata.json` that is there already is the corpus's."""
    if any(f"{_identity(file.path)}/".startswith(f"{_identity(output)}/") for file in files):
        for name in sorted(written - _profile_files(output)):
            if (output / name).exists():
                raise UsageError(f"{output / name}: this would be replaced. Choose another output folder.")


def _profile_files(folder: Location) -> set[str]:
    with suppress(InputError):
        if summary := ProfileSummary.read(folder / SUMMARY):
            return {name for name in summary.outputs if Path(name).name == name}
    return set()


@contextmanager
def _replacing_profile(folder: Location) -> Iterator[Path]:
    if folder.is_file():
        raise UsageError(f"{folder}: the output must be a folder, and this is a file.")
    earlier = _profile_files(folder)
    with atomic_folder(folder) as aside:
        yield aside
        outdated = earlier - _profile_files(aside)
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
