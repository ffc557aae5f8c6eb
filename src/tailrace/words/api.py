"""The functions behind `tailrace words`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tailrace.sdk import InputError, Job, Summary, UsageError
from tailrace.sdk.contract import (
    Meter,
    as_locations,
    find_inputs,
    lazy,
    run_direct,
    run_stages,
    unread_warning,
)
from tailrace.sdk.storage import FileInfo, Location, PathLike, locate
from tailrace.words.options import WordsOptions
from tailrace.words.pipeline import PIPELINE
from tailrace.words.profiles.answers import Comparison, WordCount
from tailrace.words.profiles.summary import SUMMARY, ProfileSummary, open_profile

# These load numba and Arrow, which `--help` must not wait for.
_merge_profiles = lazy("tailrace.words.profiles.merging:merge_profiles")
_compare_profiles = lazy("tailrace.words.profiles.drift:compare_profiles")
_most_common_words = lazy("tailrace.words.profiles.queries:most_common_words")
_look_up = lazy("tailrace.words.profiles.queries:look_up")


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
    files, unread = _find_corpus(as_locations(inputs), folder)
    summary = _write_profile(folder, options or WordsOptions(), files, meter, partial(run_stages, PIPELINE))
    return replace(summary, warnings=[*summary.warnings, *unread_warning(unread)])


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
    opened = [open_profile(path) for path in as_locations(profiles)]
    places = [_identity(profile.folder) for profile in opened]
    if not opened:
        raise UsageError("name the profiles to merge.")
    if twice := next((place for place in places if places.count(place) > 1), None):
        raise UsageError(f"{twice}: named twice, which would double its counts.")
    work = partial(_merge_profiles, profiles=opened)
    return _write_profile(locate(output), options or WordsOptions(), [], meter, work)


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
    profiles = open_profile(before), open_profile(after)
    return _compare_profiles(*profiles, _checked(limit), options or WordsOptions(), meter or Meter())


def top(
    profile: PathLike, limit: int = 20, *, group: str | None = None, ngrams: bool = False
) -> list[WordCount]:
    """A stored profile's most common words, those of one group, or its most common phrases."""
    return _most_common_words(open_profile(profile), _checked(limit), group, ngrams=ngrams)


def lookup(profile: PathLike, words: Iterable[str] | str, *, group: str | None = None) -> list[WordCount]:
    """The counts of words, which are first put through the profile's tokenizer."""
    return _look_up(open_profile(profile), [words] if isinstance(words, str) else list(words), group)


def _checked(limit: int) -> int:
    if limit < 1:
        raise UsageError(f"the number of words to list must be at least 1, not {limit}.")
    return limit


def _identity(path: Location) -> str:
    return str(path.resolve() if isinstance(path, Path) else path)


def _find_corpus(places: list[Location], output: Location) -> tuple[list[FileInfo], list[str]]:
    """The files to count, and the names of the others. An earlier profile in `output` is in neither list."""
    files, unread = find_inputs(PIPELINE, places)
    earlier = _profile_files(output)
    paths = {_identity(output / name) for name in earlier}

    def is_earlier(path: Location) -> bool:
        return path.name in earlier and _identity(path) in paths

    files = [file for file in files if not is_earlier(file.path)]
    if not files:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {PIPELINE.expects}.")
    return files, [name for name in unread if not any(is_earlier(place / name) for place in places)]


def _write_profile(
    folder: Location,
    options: WordsOptions,
    files: Sequence[FileInfo],
    meter: Meter | None,
    work: Callable[[Job[WordsOptions]], Summary],
) -> Summary:
    """Run `work` into `folder`, then remove the files of the earlier profile that it did not replace."""
    earlier = _profile_files(folder)

    def work_and_check(job: Job[WordsOptions]) -> Summary:
        summary = work(job)
        _protect_corpus(files, folder, _profile_files(job.output) - earlier)
        return summary

    summary = run_direct(PIPELINE, options, files, folder, meter, work=work_and_check)
    for name in earlier - _profile_files(folder):
        (folder / name).unlink(missing_ok=True)
    return summary


def _protect_corpus(files: Sequence[FileInfo], output: Location, new_names: set[str]) -> None:
    """A profile may lie beside its corpus, but must not replace a file of it, such as `metadata.json`."""
    taken = [output / name for name in sorted(new_names) if (output / name).exists()]
    if taken and any(f"{_identity(file.path)}/".startswith(f"{_identity(output)}/") for file in files):
        raise UsageError(f"{taken[0]}: this would be replaced. Choose another output folder.")


def _profile_files(folder: Location) -> set[str]:
    with suppress(InputError):
        if summary := ProfileSummary.read(folder / SUMMARY):
            return {name for name in summary.outputs if Path(name).name == name}
    return set()
