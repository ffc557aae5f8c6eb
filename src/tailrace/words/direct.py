"""What the direct commands add to the stages: choosing a corpus's files, and replacing an earlier profile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tailrace.sdk import InputError, Job, Summary, UsageError
from tailrace.sdk.copies import without_compressed_copies
from tailrace.sdk.direct import run_direct, run_stages
from tailrace.sdk.errors import one_line
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import FileInfo, Location, find_files
from tailrace.words.options import WordsOptions
from tailrace.words.pipeline import PIPELINE
from tailrace.words.profiles.merging import (
    Part,
    merge_profiles,
    summarise_merge,
    with_distinct_names,
    without_repeats,
)
from tailrace.words.profiles.rules import check_same_tokenizer
from tailrace.words.profiles.sources import SOURCES, Sources, describe_corpus, sources_of, with_digest
from tailrace.words.profiles.summary import SUMMARY, Profile, ProfileSummary, open_profile
from tailrace.words.readers.folders import select_corpus
from tailrace.words.report import with_unread_files


class FoundCorpus(NamedTuple):
    files: list[FileInfo]
    others: list[FileInfo]  #: All that are not read, but for copies and descriptions.
    unread: dict[str, str]  #: Files that turned out to be no part of the corpus, with the reason.


def profile_corpus(
    places: list[Location], output: Location, options: WordsOptions, meter: Meter | None
) -> Summary:
    files, others, unread = find_corpus(places, output, options)

    def work(job: Job[WordsOptions]) -> Summary:
        summary = run_stages(PIPELINE, replace(job, unread=others))
        bad_files = open_profile(job.output).summary.bad_files
        Sources(corpora=[describe_corpus(files, options, bad_files)]).write(
            job.output / SOURCES, durable=False
        )
        return summary

    return with_unread_files(_replace_profile(output, options, files, meter, work), unread)


def merge_into(
    profiles: Sequence[Profile], output: Location, options: WordsOptions, meter: Meter | None
) -> Summary:
    places = [identity(profile.folder) for profile in profiles]
    if not profiles:
        raise UsageError("name the profiles to merge.")
    if twice := next((place for place in places if places.count(place) > 1), None):
        raise UsageError(f"{twice}: named twice, which would double its counts.")

    check_same_tokenizer(profiles)
    parts = [
        Part(p, with_digest(p, sources_of(p), p.manifest.partition if p.manifest else "")) for p in profiles
    ]
    parts, warnings, doubts = without_repeats(parts)

    def work(job: Job[WordsOptions]) -> Summary:
        summary = summarise_merge(job, merge_profiles(job, with_distinct_names(parts)))
        return replace(summary, warnings=[*warnings, *summary.warnings], doubts=[*doubts, *summary.doubts])

    unused = dict.fromkeys(["count_tokens", "test_sets"])
    return _replace_profile(output, options.model_copy(update=unused), [], meter, work)


def find_corpus(places: list[Location], profile: Location, options: WordsOptions) -> FoundCorpus:
    """A file that is named is taken whatever its name. One that a folder or a glob gives must be recognised.

    The files of the profile in the folder `profile`, and those that options name, are passed over.
    """
    own = [profile / name for name in _profile_files(profile)]
    own += [file.path for file in find_files(options.paths().values())]
    own_names, own_paths = {path.name for path in own}, set(map(identity, own))
    named = {str(place) for place in places if place.is_file()}
    if options.input_format:  # Then a glob such as `docs/*.md` means what it says.
        named = {str(file.path) for file in find_files(place for place in places if not place.is_dir())}
    found = [
        f for f in find_files(places) if f.path.name not in own_names or identity(f.path) not in own_paths
    ]
    files = [file for file in found if str(file.path) in named or PIPELINE.recognises(file.name)]
    files, recognised = without_compressed_copies(files), files
    corpus, unread, _ = select_corpus(files, options, named)
    if not corpus:
        raise InputError(", ".join(map(str, places)), f"no input found: expected {PIPELINE.expects}.")
    known = {file.path for file in recognised} - {files[place].path for place in unread}
    others = [file for file in found if file.path not in known]
    return FoundCorpus(
        [files[place] for place in corpus],
        others,
        {one_line(files[n].name): why for n, why in unread.items()},
    )


def _replace_profile(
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
    for name in earlier - _profile_files(folder) if earlier else ():
        (folder / name).unlink(missing_ok=True)
    return summary


def _protect_corpus(files: Sequence[FileInfo], output: Location, new_names: set[str]) -> None:
    """A profile may lie beside its corpus, but must not replace a file of it, such as `metadata.json`."""
    taken = [output / name for name in sorted(new_names) if (output / name).exists()]
    if taken and any(f"{identity(file.path)}/".startswith(f"{identity(output)}/") for file in files):
        raise UsageError(f"{taken[0]}: this would be replaced. Choose another output folder.")


def _profile_files(folder: Location) -> set[str]:
    names = set()
    with suppress(InputError):
        if summary := ProfileSummary.read(folder / SUMMARY):
            names = {name for name in summary.outputs if Path(name).name == name}
            names |= {SOURCES} if Sources.read(folder / SOURCES) else set()
    return names


def identity(path: Location) -> str:
    return str(path.resolve() if isinstance(path, Path) else path)
