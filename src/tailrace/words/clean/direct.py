"""What `tailrace words clean` adds to the stages: its sources, and replacing an earlier clean corpus."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tailrace.sdk import Summary, UsageError
from tailrace.sdk.contract import SourceDataset
from tailrace.sdk.direct import run_direct, run_stages
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import Location, PathLike, list_files, locate
from tailrace.sdk.storage.stored import Stored
from tailrace.words.clean.corpus import CleanJob
from tailrace.words.clean.pipeline import PIPELINE, CleanOptions
from tailrace.words.clean.write import CLEAN
from tailrace.words.direct import identity
from tailrace.words.finding.opening import open_rereader
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.sources import SOURCES, sources_of
from tailrace.words.profiles.summary import open_profile

_LIST = "clean.json"


class _Written(Stored):
    files: list[str]  #: Under `clean/`. The next run into the folder replaces or removes these.


def clean_corpus(
    path: PathLike,
    output: Location,
    against: Sequence[Location],
    source: Iterable[PathLike] | PathLike | None,
    options: CleanOptions,
    meter: Meter | None,
) -> Summary:
    reader = open_rereader(path, source, WordsOptions(), Meter())
    earlier, own = list(map(open_profile, against)), sources_of(reader.profile).file_keys()
    for profile in earlier:
        if (
            identity(profile.folder) == identity(reader.profile.folder)
            or own & sources_of(profile).file_keys()
        ):
            raise UsageError(
                f"{profile.folder}: it holds files that are being cleaned, which would all be removed."
            )
    if any(
        identity(locate(file.path)).startswith(f"{identity(output / CLEAN)}/")
        for file in reader.sources.files
    ):
        raise UsageError(f"{output / CLEAN}: the corpus lies here. Choose another output folder.")
    listed = _Written.read(output / _LIST)
    stale = _files_in(output)
    if foreign := sorted(stale - set(listed.files if listed else ())):
        raise UsageError(
            f"{output / CLEAN / foreign[0]}: no cleaning wrote this. Choose another output folder."
        )

    def work(job: CleanJob) -> Summary:
        reader.sources.write(job.work / SOURCES, durable=False)
        sources = [SourceDataset("", "", profile.folder, {}) for profile in (*earlier, reader.profile)]
        summary, written = run_stages(PIPELINE, replace(job, sources=sources)), _files_in(job.output)
        # The earlier files stay listed until they are removed, in case this process ends before that.
        _Written(files=sorted(written | stale)).write(job.output / _LIST, durable=False)
        kept.update(written)
        return summary

    kept: set[str] = set()
    summary = run_direct(PIPELINE, options, [], output, meter, work=work)
    for name in stale - kept:
        (output / CLEAN / name).unlink(missing_ok=True)
    if stale - kept:
        _Written(files=sorted(kept)).write(output / _LIST)
    return summary


def _files_in(folder: Location) -> set[str]:
    return {file.name for file in list_files(folder / CLEAN)} if (folder / CLEAN).is_dir() else set()
